"""Measurements of a real server on this machine. Run one with `python -m benchmarks.NAME`."""
