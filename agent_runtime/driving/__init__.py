"""The worker, and all that moves a run while the worker holds it."""
