"""The locks that a write transaction names: `store.write(change, locks.catalog(organisation_id))`.

All of them map to one lock: the store has a single writer across all processes (`Database.writing`), so
naming the wrong lock cannot cause a race, and no test can show it. The names record which writes really
need to exclude each other, so that a database with row locks can let the others run side by side.

Name a lock for what the transaction changes, and for what it reads to make a decision that must be exact
(a cap, a duplicate, the next number). Join several with `|`. Checking a key's rights needs no lock: a
write that overlaps a revocation counts as having come before it. Nor does adding to usage totals, which
is one atomic statement.

Five locks reach rows that are only found inside the transaction, as their docstrings say: `RUN_QUEUE`,
`run_tree`, `end_of`, `events` and `rate_limits`.
"""

from collections.abc import Hashable

from resources.store.records import RunRecord

Locks = frozenset[tuple[Hashable, ...]]
"""Each member is a kind of lock, followed by the ids of what it covers."""


def _lock(kind: str, *ids: Hashable) -> Locks:
    return frozenset({(kind, *ids)})


NONE: Locks = frozenset()
"""For a single statement that is atomic by itself, and depends on nothing read before it."""

INSTALLATION = _lock("installation")
"""Excludes every other write. For rare changes that span organisations: the hold, publications, pruning."""

RUN_QUEUE = _lock("run queue")
"""The trees of whichever runs a query finds: those that are due, or those that a dead worker had leased."""

SIGN_INS = _lock("sign-ins")
"""Sessions, sign-in links, and the count of password attempts, which spans organisations."""


def catalog(organisation_id: int) -> Locks:
    """What an organisation's people define, and its audit log.

    That is its workflows, drafts, pins, triggers, library, secrets, connections, copies, keys and members.
    """
    return _lock("catalog", organisation_id)


def run_tree(run_id: str) -> Locks:
    """A root run and all runs below it, with their leases, steps, calls, decisions and debug session.

    Any run of the tree names the same lock, the root's, because status and spending move up the tree.
    """
    return _lock("run tree", run_id)


def concurrency_key(workflow_id: int, key: str) -> Locks:
    """The order of a workflow's open runs that have this concurrency key."""
    return _lock("concurrency key", workflow_id, key)


def caps(organisation_id: int) -> Locks:
    """An organisation's monthly caps and its keys', with the count of runs that is checked against them."""
    return _lock("caps", organisation_id)


def occurrences(workflow_id: int) -> Locks:
    """The record of what has already started a run: occurrences, idempotency keys and restarts."""
    return _lock("occurrences", workflow_id)


def events(organisation_id: int) -> Locks:
    """Posted events and callbacks, with the trees of the runs that a new one wakes.

    Event ids serve as cursors, so they must become visible in order.
    """
    return _lock("events", organisation_id)


def memory(organisation_id: int) -> Locks:
    """What runs share with later runs: stored state, seen items and agents' threads."""
    return _lock("memory", organisation_id)


def knowledge(organisation_id: int, name: str) -> Locks:
    """A knowledge base with its documents and passages."""
    return _lock("knowledge", organisation_id, name)


def rate_limits(organisation_id: int) -> Locks:
    """The counts and queues of an organisation's rate limits, with the timers of the calls that they wake.

    It is one lock for all of them, because a call may need room in several at once. Pausing or ending a run
    takes it too, if the run has a place in a queue.
    """
    return _lock("rate limits", organisation_id)


def feed(organisation_id: int, name: str) -> Locks:
    """A feed's cursor and health, and what its triggers have skipped."""
    return _lock("feed", organisation_id, name)


def page(trigger_id: int) -> Locks:
    """The uses that count against the limits of a trigger's page."""
    return _lock("page", trigger_id)


def conversation(conversation_id: str) -> Locks:
    """A chat's conversation: who answers, and its messages, whose numbers serve as cursors."""
    return _lock("conversation", conversation_id)


def file(organisation_id: int, digest: str) -> Locks:
    return _lock("file", organisation_id, digest)


def start_of(run: RunRecord) -> Locks:
    """All that adding a run needs: it counts towards caps, notes the newest event, and may have to queue."""
    owner = run.organisation_id
    queue = NONE if run.concurrency_key is None else concurrency_key(run.workflow_id, run.concurrency_key)
    return run_tree(run.parent_id or run.id) | caps(owner) | events(owner) | queue


def end_of(run_id: str) -> Locks:
    """All that ending a run, or one of its children, needs.

    Besides its tree, that is its organisation's events (`run.failed`) and memory (seen items), and for each
    run that ends with it, the concurrency key and the tree of the run that is next in that queue.
    """
    return run_tree(run_id) | _lock("end of run", run_id)
