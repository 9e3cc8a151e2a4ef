import sqlite3
from contextlib import closing
from functools import partial

import pytest

from tests.databases.querying import Database
from tests.support.mariadb import MariadbServer

PEOPLE = (
    "DROP TABLE IF EXISTS people",
    "CREATE TABLE people (id integer PRIMARY KEY, name varchar(100))",
    "INSERT INTO people VALUES (1, 'Ada'), (2, 'Bo'), (3, 'Cy')",
)


def with_people(url, execute):
    for statement in PEOPLE:
        execute(statement)
    return Database(url, execute)


@pytest.fixture(scope="session")
def mariadb():
    with MariadbServer() as server:
        server.execute("CREATE DATABASE shop COLLATE utf8mb4_unicode_ci")
        yield server


@pytest.fixture(scope="session")
def postgres_shop(postgres):
    postgres.execute("CREATE DATABASE shop")


@pytest.fixture
def on_mariadb(mariadb):
    return with_people(mariadb.url("shop"), partial(mariadb.execute, database="shop"))


@pytest.fixture
def on_postgres(postgres, postgres_shop):
    return with_people(postgres.url("shop"), partial(postgres.execute, database="shop"))


@pytest.fixture
def on_sqlite(tmp_path):
    def execute(statement):
        with closing(sqlite3.connect(tmp_path / "shop 1.db", isolation_level=None)) as database:
            return database.execute(statement).fetchall()

    return with_people(f"sqlite://{tmp_path}/shop 1.db", execute)


SERVERS = [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("postgres", "mariadb")]


@pytest.fixture(params=SERVERS)
def on_server(request):
    return request.getfixturevalue(f"on_{request.param}")


@pytest.fixture(params=[*SERVERS, "sqlite"])
def db(request):
    """Each kind of database, with a table `people` of three rows."""
    return request.getfixturevalue(f"on_{request.param}")
