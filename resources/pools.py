"""Thread pools of a fixed size, so that a burst of work leaves a server with no more threads than before."""

import threading
from concurrent.futures import ThreadPoolExecutor


def started_pool(size: int, name: str) -> ThreadPoolExecutor:
    pool, all_started = ThreadPoolExecutor(size, name), threading.Barrier(size + 1)
    for _ in range(size):
        pool.submit(all_started.wait)
    all_started.wait()
    return pool
