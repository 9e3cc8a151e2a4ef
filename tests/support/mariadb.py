"""A MariaDB server of the tests' own, on a free loopback port."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pymysql
import pytest

from tests.support.mail import Certificate
from tests.support.server import free_port
from tests.support.waiting import until

PASSWORD = "pä55@w/rd:#?"


class MariadbServer:
    """Has a user `dagwright` with every privilege, and offers TLS with `certificate`."""

    def __init__(self):
        self._program = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
        if not self._program:
            pytest.skip("MariaDB is not installed")
        self._folder = Path(tempfile.mkdtemp(prefix="dagwright-mariadb-"))
        self.certificate = Certificate(self._folder)
        self.port = free_port()

    def url(self, database):
        return f"mysql://dagwright:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def execute(self, statement, database=None):
        login = {"user": "dagwright", "password": PASSWORD.encode(), "database": database}
        with pymysql.connect(
            host="127.0.0.1", port=self.port, ssl_disabled=True, autocommit=True, **login
        ) as db:
            cursor = db.cursor()
            cursor.execute(statement)
            return list(cursor.fetchall())

    def _is_up(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        with suppress(pymysql.OperationalError):
            return self.execute("SELECT 1")

    def __enter__(self):
        options = ["--no-defaults", f"--datadir={self._folder}/data", "--innodb-log-file-size=4M"]
        options += ["--innodb-flush-method=nosync", "--debug-no-sync", "--skip-name-resolve"]
        subprocess.run(["mariadb-install-db", *options, "--skip-test-db"], check=True, capture_output=True)
        (self._folder / "init.sql").write_text(
            f"SET NAMES utf8mb4;\nGRANT ALL ON *.* TO dagwright@'%' IDENTIFIED BY '{PASSWORD}';\n"
        )
        options += ["--bind-address=127.0.0.1", f"--port={self.port}", "--socket=socket", "--user=root"]
        options += [f"--ssl-cert={self.certificate.file}", f"--ssl-key={self.certificate.file}"]
        options += [f"--init-file={self._folder}/init.sql", "--character-set-server=utf8mb4"]
        with (self._folder / "log").open("w") as log:
            self._process = subprocess.Popen([self._program, *options], stdout=log, stderr=log)
        until(self._is_up, 60)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)
