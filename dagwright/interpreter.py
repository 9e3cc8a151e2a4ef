"""Tunes the Python interpreter for a process that executes many runs at once."""

import atexit
import gc
import sys

OBJECTS_BETWEEN_COLLECTIONS = 10_000


def tune_interpreter() -> None:
    # After each I/O call, a thread may wait this long for the GIL. The default is 5 ms.
    sys.setswitchinterval(0.001)
    # At the default of 700, a thousand calls at once spend a quarter of their time on full collections.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    # Skip the garbage collection at exit, which would scan everything that Dagster has loaded.
    atexit.register(gc.freeze)
