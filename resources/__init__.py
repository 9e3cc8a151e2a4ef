"""What touches the outside world: the store, models, tools, connections and Dagster's internals."""
