"""The outside world: the store, models, tools, secrets and Dagster's internals."""
