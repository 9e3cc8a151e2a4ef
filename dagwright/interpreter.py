"""Sets the interpreter up for a process that moves many runs at once."""

import atexit
import gc
import sys

OBJECTS_BETWEEN_COLLECTIONS = 10_000


def tune_interpreter() -> None:
    # A thread that does I/O waits this long for the interpreter's lock each time; by default 5 ms.
    sys.setswitchinterval(0.001)
    # At the default of 700, a thousand calls at once spend a quarter of their time on full collections.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    # Or a command would end by searching all that Dagster has loaded for garbage.
    atexit.register(gc.freeze)
