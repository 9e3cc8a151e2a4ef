import json
import sqlite3
from contextlib import closing

import pytest

from agent_runtime.engine.settings import Settings
from agent_runtime.services.app import open_app
from resources.store.runs import read_calls
from resources.store.workflows import find_version, was_published
from tests.promises.stored_home import DAY_SECONDS, ENCRYPTION_KEY, HOMES, MADE_AT, HomeAt, unpack
from tests.support.home import Run

TIMED_OUT = json.dumps({"code": "timeout", "message": "No answer."})
ONLY_TRIED = """
    INSERT INTO versions
        (organisation_id, workflow_id, number, digest, key_id, created_at, borrowed, document)
    SELECT organisation_id, workflow_id, 2, 'tried', key_id, created_at, borrowed, document
    FROM versions WHERE id = 1
"""


def test_an_upgraded_home_knows_its_effects_and_which_versions_were_published(tmp_path, remote):
    known = unpack(HOMES / "0.1.0", tmp_path)
    with closing(sqlite3.connect(tmp_path / "dagwright.db")) as old, old:
        failed = "status = 'failed', discarded = true, error = ?"
        old.execute(f"UPDATE calls SET {failed} WHERE kind = 'tool'", [TIMED_OUT])
        old.execute(ONLY_TRIED)

    with (
        open_app(Settings(home=tmp_path, encryption_key=ENCRYPTION_KEY)) as app,
        app.store.read() as db,
    ):
        calls = [call for run in ("timer", "agent") for call in read_calls(db, known["runs"][run])]
        published = [was_published(db, find_version(db, 1, "approval", number)) for number in (1, 2)]

    assert {call.name: call.outcome_is_unknown for call in calls if call.kind == "tool"} == {
        "post": True,
        "get": False,
    }
    assert published == [True, False]


@pytest.mark.parametrize(("status", "error"), [("failed", TIMED_OUT), ("cancelled", None)])
def test_a_retry_that_was_pending_does_not_repeat_a_post_that_timed_out(tmp_path, remote, status, error):
    known = unpack(HOMES / "0.1.0", tmp_path)
    with closing(sqlite3.connect(tmp_path / "dagwright.db")) as old, old:
        unanswered = "status = ?, error = ?, result = NULL, discarded = true, retryable = true"
        old.execute(f"UPDATE calls SET {unanswered} WHERE node = 'order'", [status, error])
        old.execute("UPDATE calls SET node = 'order', key = 'retry', name = 'retry' WHERE node = 'rest'")
        old.execute("UPDATE steps SET status = 'waiting', ended_position = NULL WHERE node = 'order'")
        old.execute("DELETE FROM steps WHERE node = 'rest'")

    with HomeAt(MADE_AT, tmp_path, remote) as home:
        home.set_secret("service", remote.url)
        home.pass_time(DAY_SECONDS + 60)
        ended = Run(home, known["runs"]["timer"]).finished()

    assert (ended.status, ended.error.outcome_unknown, remote.paths) == ("failed", True, [])
