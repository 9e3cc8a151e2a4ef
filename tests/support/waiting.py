"""Waiting on conditions."""

import time


def until(probe, seconds=30):
    """Return the probe's first truthy value."""
    give_up_at = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < give_up_at, f"still not true after {seconds} s"
        time.sleep(0.01)
    return value
