"""Runs, jobs and triggers in Dagster: the projector, the launcher and the stock executor."""
