import subprocess
from zipfile import ZipFile

import pytest
from cryptography.fernet import Fernet
from typer.testing import CliRunner

from agent_nodes.errors import DagwrightError
from agent_runtime.engine.settings import Settings
from agent_runtime.services.app import open_app
from agent_runtime.services.maintenance import backups
from agent_runtime.services.maintenance.backups import back_up, restore
from agent_runtime.services.maintenance.hold import release_home
from dagwright.cli import cli
from tests.runtime.dagster_log import assert_dagster_agrees
from tests.support.building import call, chain, decision, prompt
from tests.support.home import Home, Run
from tests.support.waiting import until

TOOLS = {"pay": {"kind": "http", "method": "POST", "url": "{{ vars.remote }}/{{ secrets.path }}"}}
ORDER = chain(prompt("draft"), decision("review"), call("pay", "pay"), tools=TOOLS)

pytestmark = [pytest.mark.databases("sqlite"), pytest.mark.usefixtures("with_dagster")]


def runs_in_every_state(home):
    home.set_secret("path", "pay")
    home.remote.hold("slow")
    ended, waiting, calling = home.start(chain()), home.start(ORDER), home.start(chain(call("slow", "get")))
    ended.parked(), waiting.parked(), until(lambda: home.remote.calls("slow"))
    return ended, waiting, calling


def assert_they_go_on(home, runs):
    release_home(home.app, home.key)
    runs = [Run(home, run.id) for run in runs]
    home.remote.hold("slow").set()
    runs[1].answer("review", "approve")
    for run in runs:
        assert run.finished().status == "succeeded"
        assert_dagster_agrees(run)
    assert (len(home.remote.turns), len(home.remote.calls("pay"))) == (1, 1)


def test_a_home_in_use_is_restored_with_its_runs_and_dagster_is_put_right(home, tmp_path, monkeypatch):
    runs, snapshot = [*runs_in_every_state(home)], backups.write_snapshot

    def while_runs_end(source, copy):
        snapshot(source, copy)
        if source.name != backups.JOURNAL:
            runs.append(home.start(chain()))
            runs[-1].parked()

    monkeypatch.setattr(backups, "write_snapshot", while_runs_end)
    back_up(home.app.settings, tmp_path / "home.zip", with_key=True)
    restore(Settings(home=tmp_path / "new"), tmp_path / "home.zip")

    with Home(tmp_path / "new", home.remote) as new:
        assert_they_go_on(new, runs)
    assert (tmp_path / "home.zip").stat().st_mode & 0o777 == 0o600
    assert not list(tmp_path.glob("**/.backup-*")) + list(tmp_path.glob("**/.restore-*"))


@pytest.mark.databases("postgres")
def test_a_dump_of_a_database_in_use_is_restored_with_its_runs(home, tmp_path, postgres, database):
    runs, dump = runs_in_every_state(home), tmp_path / "dagwright.dump"

    # The commands of docs/how-to/back-up-and-restore.md.
    options = ["--format=custom", "--exclude-table-data=dagwright.heartbeats", f"--file={dump}"]
    subprocess.run([postgres.programs / "pg_dump", *options, database["database_url"]], check=True)
    with postgres.database(empty=True) as empty:
        options = ["--single-transaction", "--no-owner", f"--dbname={empty['database_url']}"]
        subprocess.run([postgres.programs / "pg_restore", *options, dump], check=True)

        with Home(tmp_path / "new", home.remote, **empty) as new:
            assert_they_go_on(new, runs)
            assert new.run(chain()).status == "succeeded"
    with pytest.raises(DagwrightError, match="use pg_dump"):
        back_up(home.app.settings, tmp_path / "home.zip")


@pytest.fixture
def archive(tmp_path, database):
    with open_app(Settings(home=tmp_path / "home")):
        back_up(Settings(home=tmp_path / "home"), tmp_path / "home.zip")
    return tmp_path / "home.zip"


def test_the_key_is_left_out_and_a_restore_asks_for_it(archive, tmp_path):
    key, new = (tmp_path / "home/encryption.key").read_text(), tmp_path / "new"
    with ZipFile(archive) as zipped:
        assert not any(key.encode() in zipped.read(name) for name in zipped.namelist())

    with pytest.raises(DagwrightError, match="need the encryption key"):
        restore(Settings(home=new), archive)
    with pytest.raises(DagwrightError, match="holds another key"):
        restore(Settings(home=new, encryption_key=Fernet.generate_key().decode()), archive)
    assert not Settings(home=new).has_store

    (new / "encryption.key").write_text(f"{key}\n")
    restore(Settings(home=new), archive)
    restore(Settings(home=tmp_path / "keyless"), archive, lost_key=True)
    assert Settings(home=new).has_store and Settings(home=tmp_path / "keyless").has_store


def test_nothing_is_overwritten_and_a_damaged_archive_restores_nothing(archive, tmp_path):
    old, new, whole = Settings(home=tmp_path / "home"), Settings(home=tmp_path / "new"), archive.read_bytes()
    for said, attempt in {
        "exists. Choose another name": lambda: back_up(old, archive),
        "no home to back up": lambda: back_up(new, tmp_path / "other.zip"),
        "could not be written: No such file": lambda: back_up(old, tmp_path / "nowhere/home.zip"),
        "Move the home aside": lambda: restore(old, archive),
        "could not be restored: No such file": lambda: restore(new, tmp_path / "absent.zip"),
    }.items():
        with pytest.raises(DagwrightError, match=said):
            attempt()

    for damaged in (whole[:-100], whole[:500] + bytes(50) + whole[550:]):
        archive.write_bytes(damaged)
        with pytest.raises(DagwrightError, match="could not be restored"):
            restore(new, archive, lost_key=True)
    assert not new.has_store


def test_the_commands_prune_back_up_and_restore(home, tmp_path):
    def command(folder, *arguments, **env):
        return CliRunner().invoke(cli, [*map(str, arguments)], env={"DAGWRIGHT_HOME": str(folder), **env})

    home.start(chain()).parked()
    new, archive = tmp_path / "new", tmp_path / "home.zip"

    assert "key is not in it" in command(home.app.folder, "backup", archive).stderr
    assert "Restored" in command(new, "restore", archive, "--lost-key").stderr
    assert "with --days" in command(new, "prune").exception.message
    refused = command(new, "prune", "--days", 0, DAGWRIGHT_ORGANISATION="acme")
    assert "all organisations" in refused.exception.message
    assert "Runs: 0." in command(new, "prune", DAGWRIGHT_KEEP_RUNS_DAYS="1").stderr
    assert "Runs: 1." in command(new, "prune", "--days", 0).stderr
