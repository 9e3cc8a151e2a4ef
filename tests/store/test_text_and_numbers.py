"""Where the two databases differ, the store must not."""

import random
import string

from sqlalchemy import func, select

from resources.store import locks
from resources.store.database import upsert
from resources.store.events import Signal, add_signal
from resources.store.library import entry_names, find_entry, put_entry
from resources.store.memory import extend_thread, read_thread
from resources.store.tables.access import commits
from tests.support.building import chain, decision

# PostgreSQL would compress a repeated letter until it fitted into an index.
LONG = "".join(random.Random(1).choices(string.ascii_letters, k=10_000))


def test_any_text_is_found_again_and_sorts_by_its_bytes(store):
    names = ["a\0b", "a\uffff0b", "a\uffff", "ab", "B", "_z", "é", "100%", "a'b"]
    for name in names:
        store.write(lambda db, name=name: put_entry(db, 1, "prompt", name, name, 0), locks.INSTALLATION)

    with store.read() as db:
        assert [find_entry(db, 1, "prompt", name) for name in names] == names
        found = entry_names(db, 1, "prompt")
    assert set(found) == set(names)
    assert [name for name in found if name[0] != "a"] == ["100%", "B", "_z", "é"]


def test_long_keys_that_differ_only_at_their_end_stay_apart(store):
    def post(id):
        return store.write(
            lambda db: add_signal(db, Signal(1, LONG, None, 0, key=LONG, dedupe_id=id)), locks.INSTALLATION
        )

    for end in "ab":
        store.write(lambda db, end=end: extend_thread(db, 1, LONG + end, [end], 0), locks.INSTALLATION)

    assert [post(LONG + end) for end in "aba"] == [True, True, False]
    with store.read() as db:
        assert [read_thread(db, 1, LONG + end, 10) for end in "ab"] == [["a"], ["b"]]


def test_a_long_concurrency_key_holds_a_run_back(home):
    home.publish(chain(decision("review"), concurrency={"key": "$.input"}))

    runs = [home.start("flow", key) for key in (LONG + "a", LONG + "a", LONG + "b")]

    assert [run.record().waits_in_queue for run in runs] == [False, True, False]


def test_an_upsert_adds_past_32_bits_and_sums_are_plain_numbers(store):
    for now in (1.5, 2.5):
        row = {"writer": "a test", "number": 2**40, "committed_at": now}
        store.write(lambda db, row=row: upsert(db, commits, [row], adding=("number",)), locks.INSTALLATION)

    sums = select(func.sum(commits.c.number), func.sum(commits.c.committed_at))
    with store.read() as db:
        assert repr(tuple(db.execute(sums.where(commits.c.writer == "a test")).one())) == repr((2**41, 2.5))


def test_a_read_sees_one_state(store):
    with store.read() as db:
        assert entry_names(db, 1, "prompt") == []
        store.write(lambda db: put_entry(db, 1, "prompt", "new", {}, 0), locks.INSTALLATION)

        assert entry_names(db, 1, "prompt") == []
