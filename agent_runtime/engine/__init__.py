"""The engine: all that starts a run and executes it to its end. It knows nothing of Dagster or the
marketplace.

To follow one run, read `intake`, `worker`, `driver`, `scheduler`, `executor`, `calls.step`, `replay` and
`journal`, in that order.
"""
