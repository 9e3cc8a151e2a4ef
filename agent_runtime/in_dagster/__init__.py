"""Runs, jobs and triggers as Dagster has them, and what its UI asks of ours."""
