"""What an `sql` tool may change, and how a call that goes wrong ends."""

import pytest

from tests.support.relay import Relay
from tests.support.waiting import until

RENAME = "UPDATE people SET name = 'Zed' WHERE id = 1"
ENDLESS = {
    "postgresql": "SELECT generate_series(1, 1000000000000)",
    "mysql": "SELECT seq FROM seq_1_to_1000000000000",
    "sqlite": "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n",
}
SLOW_RENAME = {
    "postgresql": f"{RENAME} AND pg_sleep(600) IS NOT NULL",
    "mysql": f"{RENAME} AND SLEEP(600) = 0",
    "sqlite": f"{RENAME} AND (SELECT max(i) FROM ({ENDLESS['sqlite']}))",
}
RUNNING = {
    "postgresql": "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = 'shop'",
    "mysql": "SELECT 1 FROM information_schema.processlist WHERE state = 'User sleep'",
}


def test_the_database_refuses_a_write_unless_the_tool_allows_it(db):
    for query in (RENAME, "DROP TABLE people", "CREATE TABLE other (id integer)"):
        error = db.error(query)
        assert (error.code, "writes: true" in error.message) == ("read_only", True)

    assert db.names() == ["Ada", "Bo", "Cy"]


def test_postgresql_refuses_a_write_that_looks_like_a_read(on_postgres):
    for query in (
        "WITH gone AS (DELETE FROM people RETURNING id) SELECT * FROM gone",
        "EXPLAIN ANALYZE DELETE FROM people",
        "DO $$ BEGIN COMMIT; DELETE FROM people; END $$",
        "SELECT set_config('transaction_read_only', 'off', false)",
        "COPY people TO STDOUT",
    ):
        assert on_postgres.error(query).code in ("read_only", "sql_error", "invalid_query")

    assert on_postgres.names() == ["Ada", "Bo", "Cy"]


def test_mariadb_refuses_a_write_that_looks_like_a_read(on_mariadb):
    on_mariadb.execute("CREATE OR REPLACE PROCEDURE tidy() BEGIN COMMIT; DELETE FROM people; COMMIT; END")
    for query in (
        "CALL tidy()",
        "/*! TRUNCATE people */",
        "SET STATEMENT tx_read_only = 0 FOR TRUNCATE people",
    ):
        assert on_mariadb.error(query).code in ("read_only", "sql_error", "invalid_query"), query

    assert on_mariadb.names() == ["Ada", "Bo", "Cy"]


def test_mariadb_cannot_ask_for_a_file_of_this_machine(on_mariadb, tmp_path):
    (tmp_path / "private.tsv").write_text("4\tprivate\n")

    on_mariadb.error(f"LOAD DATA LOCAL INFILE '{tmp_path}/private.tsv' INTO TABLE people", writes=True)

    assert on_mariadb.names() == ["Ada", "Bo", "Cy"]


def test_a_query_of_sqlite_opens_no_other_file_and_changes_no_setting(on_sqlite, tmp_path):
    for query in (
        f"ATTACH '{tmp_path}/other' AS o",
        f"VACUUM INTO '{tmp_path}/other'",
        "PRAGMA cache_size = 1",
    ):
        assert on_sqlite.error(query, writes=True).code == "sql_error"

    assert not (tmp_path / "other").exists()
    assert [column["name"] for column in on_sqlite.rows("PRAGMA table_info(people)")] == ["id", "name"]


def test_only_a_read_is_idempotent(on_sqlite):
    reads, writes = on_sqlite.tool(RENAME), on_sqlite.tool(RENAME, writes=True)

    assert reads.kind.is_idempotent(reads.config)
    assert not writes.kind.is_idempotent(writes.config)


def test_too_many_rows_is_an_error_before_the_rest_are_read(db):
    error = db.error(ENDLESS[db.dialect], max_rows=100)

    assert (error.code, "more than 100 rows" in error.message) == ("too_many_rows", True)
    assert len(db.rows("SELECT * FROM people", max_rows=3)) == 3


def test_a_write_that_returns_too_many_rows_is_rolled_back(db):
    assert db.error("DELETE FROM people RETURNING id", writes=True, max_rows=2).code == "too_many_rows"
    assert db.names() == ["Ada", "Bo", "Cy"]


@pytest.mark.parametrize("characters", [2_000, 2_000_000])
def test_a_result_that_is_too_large_is_an_error(on_server, characters):
    error = on_server.error(f"SELECT repeat('x', {characters})", limits={"max_value_bytes": 1_000})

    assert error.code == "limit_exceeded"


def test_a_timeout_stops_the_statement_and_frees_its_locks(db):
    error = db.error(SLOW_RENAME[db.dialect], writes=True, timeout_seconds=0.3)

    db.execute("UPDATE people SET name = 'Al' WHERE name = 'Ada'")
    assert error.code == "timeout"
    assert db.names() == ["Al", "Bo", "Cy"]


def test_cancelling_a_call_cancels_the_statement_on_the_server(on_server):
    def is_running():
        return on_server.execute(RUNNING[on_server.dialect])

    on_server.tool(SLOW_RENAME[on_server.dialect], writes=True).cancel(None, when=is_running)

    until(lambda: not is_running())
    assert on_server.names() == ["Ada", "Bo", "Cy"]


def through(relay, db):
    return db.but(url=db.url.replace(str(relay.target), str(relay.port)) + "?sslmode=disable")


def test_the_outcome_is_unknown_if_the_connection_is_lost_at_the_commit(on_server):
    with Relay(int(on_server.url.rpartition(":")[2].partition("/")[0])) as relay:
        relay.cut_at("\x03COMMIT" if on_server.dialect == "mysql" else "COMMIT", delivered=True)
        error = through(relay, on_server).error(RENAME, writes=True)

    assert (error.code, error.outcome_unknown, error.busy) == ("connection_failed", True, False)
    assert on_server.names() == ["Zed", "Bo", "Cy"]


def test_postgresql_has_written_nothing_if_the_connection_is_lost_earlier(on_postgres, postgres):
    with Relay(postgres.port) as relay:
        relay.cut_at("UPDATE", delivered=True)
        error = through(relay, on_postgres).error(RENAME, writes=True)

    assert (error.code, error.outcome_unknown, error.retryable) == ("connection_failed", False, True)
    assert on_postgres.names() == ["Ada", "Bo", "Cy"]
