"""Durable AI-agent workflows, compiled into Dagster jobs."""
