import pytest
from sqlalchemy import select

from agent_nodes.errors import DagwrightError
from agent_runtime.engine.settings import Settings
from agent_runtime.services.app import open_app
from agent_runtime.services.maintenance.backups import copy_home
from agent_runtime.services.maintenance.hold import hold_home, review_hold
from resources.store.maintenance import PORTABLE_TABLES
from tests.runtime.dagster_log import assert_dagster_agrees
from tests.support.building import call, chain, decision, node, prompt, transform
from tests.support.home import Home, Run
from tests.support.server import Command

TOOLS = {"pay": {"kind": "http", "method": "POST", "url": "{{ vars.remote }}/{{ secrets.path }}"}}


@pytest.fixture
def target(postgres):
    with postgres.database(empty=True) as settings:
        yield settings["database_url"]


def contents(options):
    with open_app(options) as app, app.store.read() as db:
        return {table.name: sorted(map(repr, db.execute(select(table)))) for table in PORTABLE_TABLES}


def test_a_copied_home_has_its_history_and_its_waiting_run_goes_on(tmp_path, remote, target):
    folder = tmp_path / "home"
    with Home(folder, remote) as old:
        old.set_secret("path", "pay")
        old.publish(chain(decision("review"), call("pay", "pay"), tools=TOOLS), "kid")
        ended = old.start(chain(transform("echo")), "NUL \0 and é")
        waiting = old.start(chain(prompt("draft"), node("kid", "workflow", workflow="kid")))
        waiting.decision("review")
        for run in (ended, waiting, *waiting.children()):
            run.parked()

    copied = Command(tmp_path, database_url=target)("copy-home")

    assert "Workflows: 2. Runs: 3." in copied.stderr
    assert contents(Settings(home=folder, database_url=target)) == contents(Settings(home=folder))
    with open_app(Settings(home=folder)) as left_behind:
        assert review_hold(left_behind).reason == "copied"
    key = (folder / "encryption.key").read_text()
    with Home(tmp_path / "elsewhere", remote, database_url=target, encryption_key=key) as new:
        waiting = Run(new, waiting.id)
        waiting.answer("review", "approve")
        assert waiting.finished().status == "succeeded"
        assert (len(remote.turns), len(remote.calls("pay"))) == (1, 1)
        for run in (waiting, Run(new, ended.id), new.start(chain(transform("added")))):
            assert_dagster_agrees(run)


def test_nothing_is_copied_from_or_into_what_is_in_use(tmp_path, remote, postgres):
    def refusal(**settings):
        with pytest.raises(DagwrightError) as raised:
            copy_home(Settings(**{"home": tmp_path / "home", **database, **settings}))
        return raised.value.message

    with postgres.database() as database:
        assert "There is no home to copy" in refusal()
        with open_app(Settings(home=tmp_path / "home")) as old, old.presence.serving():
            assert "Another server is already using" in refusal()
        with Home(tmp_path / "other", remote, **database) as other:
            assert "A server or worker is using" in refusal()
            other.publish(chain(), "theirs")

        assert "Copy into an empty database" in refusal()
        assert "theirs" in contents(Settings(home=tmp_path / "other", **database))["workflows"][0]
        with open_app(Settings(home=tmp_path / "home")) as old:
            assert not review_hold(old).on_hold


def test_a_home_that_is_on_hold_stays_so_in_its_copy(tmp_path, postgres):
    with postgres.database() as database:
        with open_app(Settings(home=tmp_path)) as old:
            hold_home(old, old.operator())

        copy_home(Settings(home=tmp_path, **database))

        with open_app(Settings(home=tmp_path, **database)) as new:
            assert review_hold(new).reason == "requested"
