"""The only place that imports Dagster's private modules."""
