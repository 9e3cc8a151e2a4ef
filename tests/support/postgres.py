"""A PostgreSQL server of the tests' own, on a free loopback port."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path

import psycopg2
import pytest

from agent_runtime.dagster.deployment import open_storages
from agent_runtime.engine.settings import Settings
from agent_runtime.services.app import open_app
from tests.support.server import free_port
from tests.support.waiting import until

ENCRYPTION_KEY = "dGhlLWVuY3J5cHRpb24ta2V5LW9mLXRoZS10ZXN0cyE="
PASSWORD = "password-of-the-tests"
SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    # The tests kill processes, never the machine.
    "fsync": "off",
    "full_page_writes": "off",
    "autovacuum": "off",
    "jit": "off",
    "shared_buffers": "32MB",
    "max_connections": "200",
}


def _programs():
    """Debian keeps them off PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        pytest.skip("PostgreSQL's initdb is not installed")
    return Path(found).resolve().parent


class PostgresServer:
    def __init__(self, **settings):
        self._server_settings = SETTINGS | settings
        self.programs = _programs()
        self._folder = Path(tempfile.mkdtemp(prefix="dagwright-postgres-"))
        # PostgreSQL refuses to run as root.
        self._as_user = {"cwd": self._folder, "user": "nobody" if os.geteuid() == 0 else None}
        self._numbers = count()
        self.port = free_port()

    def url(self, database):
        return f"postgresql://dagwright:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def execute(self, statement, database="postgres"):
        with closing(psycopg2.connect(self.url(database))) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(statement)
            return cursor.fetchall() if cursor.description else None

    @contextmanager
    def database(self, *, empty=False):
        """Yield the settings for a new database, which has its tables unless it is to be empty."""
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {'template0' if empty else self._template}")
        try:
            yield self._settings(name)
        finally:
            self.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def start(self):
        settings = [
            f"--{name}={value}" for name, value in {**self._server_settings, "port": self.port}.items()
        ]
        command = [self.programs / "postgres", "-D", "data", *settings]
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, **self._as_user)
        until(self._is_up, 60)

    def crash(self):
        """Stop with no checkpoint and no goodbye, so that the next start recovers from the log."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def fail_over(self):
        """Promote a physical standby in this server's place."""
        copying = ["--pgdata=standby", "--no-sync", "--checkpoint=fast", f"--dbname={self.url('postgres')}"]
        subprocess.run([self.programs / "pg_basebackup", *copying], check=True, **self._as_user)
        self.crash()
        shutil.rmtree(self._folder / "data")
        ((self._folder / "standby").rename(self._folder / "data") / "standby.signal").touch()
        self.start()
        self.execute("SELECT pg_promote()")
        self.execute("CHECKPOINT")

    def _settings(self, name):
        return {"database_url": self.url(name), "encryption_key": ENCRYPTION_KEY}

    @cached_property
    def _template(self):
        self.execute("CREATE DATABASE with_tables")
        with open_app(Settings(home=self._folder / "unused", **self._settings("with_tables"))) as app:
            open_storages(app).close()
        # Or each database made from it would be on hold, as any copy is.
        self.execute("DELETE FROM dagwright.home_facts WHERE name = 'database_identity'", "with_tables")
        return "with_tables"

    def _is_up(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        with suppress(psycopg2.OperationalError):
            return self.execute("SELECT 1")

    def __enter__(self):
        if user := self._as_user["user"]:
            shutil.chown(self._folder, user)
        options = ["--auth=trust", "--username=dagwright", "--encoding=UTF8", "--locale=C", "--no-sync"]
        subprocess.run(
            [self.programs / "initdb", *options, "data"], check=True, capture_output=True, **self._as_user
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)
