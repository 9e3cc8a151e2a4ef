"""Runs and everything around them, in three layers: `services` over `dagster` over `engine`."""
