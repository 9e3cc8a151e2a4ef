import sqlite3

import pytest
from cryptography.fernet import Fernet
from typer.testing import CliRunner

from agent_nodes.errors import DagwrightError
from agent_runtime.engine.homes import KEY_CHECK
from agent_runtime.engine.settings import Settings
from agent_runtime.services.app import open_app
from dagwright.cli import cli
from resources.store import locks
from resources.store.credentials import put_secret, reveal
from resources.store.home import delete_fact

pytestmark = pytest.mark.databases("sqlite")


@pytest.fixture(params=["with a check of its key", "from before those checks"])
def folder(request, tmp_path, tables):
    with open_app(Settings(home=tmp_path / "home")) as app:
        app.store.write(lambda db: put_secret(db, app.cipher, 1, "token", "its value", 0), locks.INSTALLATION)
        if "before" in request.param:
            app.store.write(lambda db: delete_fact(db, KEY_CHECK), locks.INSTALLATION)
    return tmp_path / "home"


def secret(folder, **options):
    with open_app(Settings(home=folder, **options)) as app, app.store.read() as db:
        return reveal(db, app.cipher, 1, ["token"])["token"]


def test_a_missing_key_is_not_replaced_and_the_home_opens_once_it_is_back(folder):
    key = (folder / "encryption.key").read_text()
    (folder / "encryption.key").unlink()

    with pytest.raises(DagwrightError, match=r"encryption\.key is missing.*reset-encryption-key"):
        secret(folder)

    assert not (folder / "encryption.key").exists()
    assert secret(folder, encryption_key=key) == "its value"


def test_a_wrong_key_is_refused_and_its_source_is_named(folder):
    key, other = (folder / "encryption.key").read_text(), Fernet.generate_key().decode()

    with pytest.raises(DagwrightError, match="DAGWRIGHT_ENCRYPTION_KEY holds another encryption key"):
        secret(folder, encryption_key=other)
    (folder / "encryption.key").write_text(other)
    with pytest.raises(DagwrightError, match=r"encryption\.key holds another encryption key"):
        secret(folder)

    (folder / "encryption.key").write_text(key)
    assert secret(folder) == "its value"


def test_a_key_that_is_lost_for_good_can_be_given_up(folder):
    def command(*arguments, **options):
        return CliRunner().invoke(cli, arguments, env={"DAGWRIGHT_HOME": str(folder)}, **options)

    (folder / "encryption.key").unlink()

    assert command("reset-encryption-key").exit_code == 0

    assert "another encryption key: token. Set each again" in command("doctor").stdout
    command("secrets", "set", "token", input="anew")
    assert secret(folder) == "anew"


def test_an_old_sqlite_is_named_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))

    with pytest.raises(DagwrightError, match=r"needs SQLite 3\.35 or later, and this Python has 3\.34\.1"):
        open_app(Settings(home=tmp_path / "new"))

    assert list((tmp_path / "new").iterdir()) == []
