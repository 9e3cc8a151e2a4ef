"""Reading a home's databases from outside, whether its server is dead or alive."""

import sqlite3
from contextlib import closing

JOURNAL = "dagwright.db"


def rows(home, query, *arguments, file=JOURNAL):
    # A connection that may write would tidy the log of a dead server away, and spare the next one that.
    with closing(sqlite3.connect(f"{(home / file).as_uri()}?mode=ro", uri=True, timeout=30)) as db:
        return db.execute(query, arguments).fetchall()


def is_at_rest(home):
    """Say whether no worker holds a run or has anything left to tell Dagster."""
    busy = "lease_holder IS NOT NULL OR (NOT idle AND ended_at IS NULL) OR (ended_at AND due_at)"
    return not rows(home, f"SELECT 1 FROM runs WHERE {busy} LIMIT 1")
