"""The debugger: checkpoints inside a run, and the controls outside it."""
