import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.promises.stored_home import ENCRYPTION_KEY, HOMES, MADE_AT, unpack
from tests.support.home import Home
from tests.support.triggers import Daemons, listening
from tests.triggers.helpers import inputs_of

HOUR = 3_600
LAST_TICK_AT = (MADE_AT // HOUR + 2) * HOUR
TRIGGERS = {
    "cron:0 * * * * UTC": {"kind": "cron", "cron": "0 * * * *"},
    "event:paid": {"kind": "event", "event": "paid"},
}


def iso(instant):
    return datetime.fromtimestamp(instant, UTC).isoformat()


def add_triggers_as_the_release_stored_them(old):
    """The cron has fired at `LAST_TICK_AT`, and the event trigger has taken one of two events."""
    [(text,)] = old.execute("SELECT document FROM versions WHERE id = 5")
    document = json.loads(text)
    document["nodes"][0]["starts_on"] += TRIGGERS.values()
    old.execute("UPDATE versions SET document = ? WHERE id = 5", [json.dumps(document)])
    for position, (name, cursor) in enumerate(zip(TRIGGERS, (LAST_TICK_AT, 5), strict=True), 1):
        row = (position + 1, name, TRIGGERS[name]["kind"], position, f"hooked/{name}", MADE_AT, name)
        old.execute("INSERT INTO triggers VALUES (?, 1, 5, 5, 1, ?, ?, ?, ?, NULL, 1, 1, ?, ?)", row)
        old.execute(
            "INSERT INTO feeds (organisation_id, name, cursor) VALUES (1, ?, ?)",
            [f"hooked/{name}", str(cursor)],
        )
    old.execute(
        'INSERT INTO occurrences (workflow_id, "trigger", occurrence, organisation_id, digest, run_id)'
        " VALUES (5, 'cron:0 * * * * UTC', ?, 1, '', 'pruned')",
        [iso(LAST_TICK_AT)],
    )
    old.executemany(
        "INSERT INTO signals (id, organisation_id, name, created_at, payload) VALUES (?, 1, 'paid', ?, ?)",
        [(5, MADE_AT + 60, '"taken"'), (8, MADE_AT + 120, '"not yet taken"')],
    )


@pytest.mark.parametrize(
    ("hours_down", "missed"), [(0, []), (3, [{"scheduled_at": iso(LAST_TICK_AT + 3 * HOUR)}])]
)
def test_an_upgraded_cron_and_feed_go_on_from_where_they_were(tmp_path, remote, hours_down, missed):
    unpack(HOMES / "0.1.0", tmp_path)
    with closing(sqlite3.connect(tmp_path / "dagwright.db")) as old, old:
        add_triggers_as_the_release_stored_them(old)

    with Home(tmp_path, remote, encryption_key=ENCRYPTION_KEY) as home, Daemons(home) as daemons:
        home.stop_worker()
        before = len(inputs_of(home, 0, "hooked"))
        home.pass_time(LAST_TICK_AT + hours_down * HOUR + 10 - home.app.clock())
        daemons.evaluate_schedules()
        with listening(home):
            assert inputs_of(home, before + len(missed) + 1, "hooked")[before:] == [*missed, "not yet taken"]
