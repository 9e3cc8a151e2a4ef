"""Lets all the databases that this process opens share their compiled SQL statements.

SQLAlchemy keeps a cache for each engine, so every test's new home would compile the same statements again.
"""

from sqlalchemy import Engine, event
from sqlalchemy.util import LRUCache


class _SharedCache:
    """SQLAlchemy's keys begin with the engine's own dialect object. This uses the dialect's class."""

    def __init__(self):
        self._statements = LRUCache(5_000)

    def get(self, key):
        return self._statements.get((type(key[0]), *key[1:]))

    def __setitem__(self, key, compiled):
        self._statements[type(key[0]), *key[1:]] = compiled


def share_compiled_statements():
    cache = _SharedCache()
    event.listen(Engine, "engine_connect", lambda db: db.execution_options(compiled_cache=cache))
