import sqlite3
from contextlib import closing

from agent_runtime.engine.settings import Settings
from agent_runtime.services.app import open_app
from resources.store import locks
from resources.store.events import take_signal
from resources.store.runs import read_run
from resources.store.triggers import read_triggers
from tests.promises.stored_home import ENCRYPTION_KEY, HOMES, MADE_AT, unpack


def test_an_upgraded_run_or_trigger_gets_only_the_events_from_after_its_start(tmp_path):
    known = unpack(HOMES / "0.1.0", tmp_path)
    with closing(sqlite3.connect(tmp_path / "dagwright.db")) as old, old:
        old.executemany(
            "INSERT INTO signals (id, organisation_id, name, created_at, payload) VALUES (?, 1, 'a', ?, ?)",
            [(5, MADE_AT - 3_600, '"before"'), (8, MADE_AT + 3_600, '"after"')],
        )

    def read(db):
        taken = take_signal(db, read_run(db, known["runs"]["timer"]), 99, "a", None, None)
        return taken, [trigger.after_signal_id for trigger in read_triggers(db)]

    with open_app(Settings(home=tmp_path, encryption_key=ENCRYPTION_KEY)) as app:
        assert app.store.write(read, locks.INSTALLATION) == (["after"], [5])
