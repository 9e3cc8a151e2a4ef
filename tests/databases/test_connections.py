"""Where a `database` connection leads, and who may save one."""

import asyncio
import os
import shutil
import signal
import socket
from pathlib import Path

import pytest

from agent_nodes.errors import DagwrightError, ForbiddenError, StepError
from agent_nodes.reach import Reach
from agent_runtime.services.connections import describe_connection, put_connection, try_connection
from definitions.reader import Source
from resources.databases import session
from resources.databases.kinds import DatabaseConnection
from resources.databases.urls import ServerUrl, parse_url
from tests.databases.querying import Database
from tests.support.building import chain, node
from tests.support.mail import Certificate
from tests.support.mariadb import PASSWORD
from tests.support.postgres import PostgresServer
from tests.support.waiting import until

QUERY = "SELECT name FROM people WHERE id = :id"
FIND = chain(
    node("find", "tool", tool="find"), tools={"find": {"kind": "sql", "connection": "db", "query": QUERY}}
)


def put(home, key=None, **fields):
    put_connection(home.app, key or home.key, "db", Source.of({"kind": "database", **fields}))


def tried(db):
    try:
        return asyncio.run(DatabaseConnection().test(db.connection))
    except StepError as error:
        return f"{error.code}: {error.message}"


@pytest.mark.parametrize("password", ["p@ss/w:rd#?", "p%40ss%2Fw%3Ard%23%3F"])
def test_a_password_is_read_whole_whether_or_not_it_is_encoded(password):
    url = parse_url(f" mariadb+pymysql://me:{password}@[::1]/shop?ssl-mode=VERIFY_IDENTITY\n")

    assert url == ServerUrl("mysql", "::1", 3306, "shop", "me", "p@ss/w:rd#?", "verify-full")


def test_a_url_cannot_name_another_address_or_a_file(home):
    options = "host hostaddr port service passfile sslkey sslrootcert options unix_socket local_infile"
    urls = [f"postgresql://me:hunter2@db.example.com/shop?{name}=x" for name in options.split()]
    urls += [f"postgresql://me:hunter2@{host}/shop" for host in ("a.example,b.example", "%2Ftmp", "", "a:0")]
    urls += ["postgresql://me%00options:hunter2@a.example", "mysql://me:hunter2", "oracle://me:hunter2@a/b"]
    for url in urls:
        with pytest.raises(DagwrightError, match="URL") as refused:
            put(home, url=url)
        assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
def test_the_address_rules_apply_before_anything_is_sent(scheme):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        db = Database(f"{scheme}://me@localhost:{listener.getsockname()[1]}/shop")

        assert db.but(reach=Reach(networks=())).error("SELECT 1").code == "forbidden_address"
        assert tried(db.but(reach=Reach(hosts=("db.example.com",)))).startswith("forbidden_host")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
def test_a_database_that_is_down_is_tried_again_as_busy(scheme):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        error = Database(f"{scheme}://me@127.0.0.1:{held.getsockname()[1]}").error("SELECT 1", writes=True)

    assert (error.code, error.busy, error.outcome_unknown) == ("connection_failed", True, False)


def test_a_workflow_queries_a_stored_connection_whose_url_is_never_shown(home, db):
    put(home, url=db.url)

    assert home.run(FIND, {"id": 2}).output == [{"name": "Bo"}]
    assert asyncio.run(try_connection(home.app, home.key, "db")).startswith(("Signed in to", "Opened"))
    assert describe_connection(home.app, home.key, "db").fields["url"] == "**********"


def test_only_the_operator_can_name_an_sqlite_file(home, on_sqlite):
    with pytest.raises(ForbiddenError, match="only the operator"):
        put(home, home.add_key("admin"), url=on_sqlite.url)

    home.set_secret("url", on_sqlite.url)
    put(home, url="{{ secrets.url }}")
    assert home.run(FIND, {"id": 2}).error.code == "forbidden"


def test_a_mistyped_sqlite_path_creates_no_file(tmp_path):
    error = Database(f"sqlite:///{tmp_path}/typo.db").error("CREATE TABLE t (id)", writes=True)

    assert (error.code, (tmp_path / "typo.db").exists()) == ("invalid_connection", False)


def test_an_error_that_quotes_the_password_is_redacted(on_mariadb):
    error = on_mariadb.error(f"SELECT `{PASSWORD}`")

    assert "Unknown column '[secret password]'" in error.message


def test_mariadb_checks_the_password_and_we_check_its_certificate(on_mariadb, mariadb):
    bare = on_mariadb.but(url=on_mariadb.url.replace(f":{PASSWORD}", ""))

    assert tried(bare).startswith("sign_in_refused")
    assert "MariaDB 1" in tried(bare.but(fields={"password": PASSWORD}))
    check_tls(on_mariadb, mariadb.certificate)


def test_a_server_of_another_kind_gets_a_hint(on_mariadb):
    db = on_mariadb.but(url=on_mariadb.url.replace("mysql", "postgresql"))

    assert "Check the URL's scheme and port." in tried(db)


def check_tls(db, certificate):
    trusting = db.but(fields={"ca_certificate": certificate.text})

    assert tried(db).endswith("with TLS.")
    assert tried(db.but(url=f"{db.url}?sslmode=disable")).endswith("without TLS.")
    assert tried(db.but(url=f"{db.url}?sslmode=verify-full")).startswith("untrusted_certificate")
    assert tried(trusting).endswith("with TLS.")
    assert "mismatch" in tried(trusting.but(url=db.url.replace("127.0.0.1", "localhost")))


def test_a_public_address_needs_tls_by_default(on_postgres, monkeypatch):
    monkeypatch.setattr(session, "PUBLIC_ADDRESSES", Reach(networks=("127.0.0.1/32",)))

    assert "does not offer TLS" in tried(on_postgres)


@pytest.mark.postgres
def test_postgresql_gets_the_connections_password_and_nothing_of_this_machines(tmp_path, monkeypatch):
    certificate = Certificate(tmp_path)
    with PostgresServer() as server:
        data = Path(server.execute("SHOW data_directory")[0][0])
        for file in (data / "server.crt", data / "server.key"):
            shutil.copy(certificate.file, file)
            shutil.chown(file, data.owner())
            file.chmod(0o600)
        server.execute("ALTER ROLE dagwright PASSWORD 'hunter2'")
        server.execute("ALTER SYSTEM SET ssl = on")
        server.execute(f"COPY (SELECT 'host all all all scram-sha-256') TO '{data}/pg_hba.conf'")
        server.execute("SELECT pg_reload_conf()")
        (tmp_path / ".pgpass").write_text("*:*:*:*:hunter2")
        (tmp_path / ".pgpass").chmod(0o600)
        for name, value in {"HOME": str(tmp_path), "PGPASSWORD": "hunter2", "PGDATABASE": "other"}.items():
            monkeypatch.setenv(name, value)
        db = Database(f"postgresql://dagwright@127.0.0.1:{server.port}/postgres")

        until(lambda: "password authentication failed" in tried(db))
        check_tls(db.but(url=db.url.replace("@", ":hunter2@")), certificate)

        def bound(options="sslmode=require&channel_binding=require"):
            return tried(db.but(url=f"{db.url}?{options}", fields={"password": "hunter2"}))

        assert bound().endswith("with TLS.")
        assert bound("sslmode=disable&channel_binding=prefer").endswith("without TLS.")
        assert "does not offer that" in bound("sslmode=disable&channel_binding=require")
        (data / "pg_hba.conf").write_text("host all all all password")
        os.kill(int((data / "postmaster.pid").read_text().split()[0]), signal.SIGHUP)
        until(lambda: "does not offer that" in bound())
        assert bound("channel_binding=prefer").endswith("with TLS.")


def test_a_row_that_contains_the_password_is_kept_but_a_secret_in_a_parameter_is_not(home, on_sqlite):
    put(home, url=on_sqlite.url, password="shop")
    home.set_secret("password", "hunter2")
    query = {"query": "SELECT 'workshop' AS shop, :given AS given"}
    find = FIND["tools"]["find"] | query | {"parameters": {"given": "{{ secrets.password }}"}}

    run = home.run(FIND | {"tools": {"find": find}})

    assert run.output == [{"shop": "workshop", "given": "[secret password]"}]
