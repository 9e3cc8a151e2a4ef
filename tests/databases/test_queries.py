"""What an `sql` tool sends, and what it returns."""

import json

import pytest
from pydantic import ValidationError

from agent_nodes.tool_contract import parse_tool
from tests.databases.querying import Database

AWKWARD = "x'); DROP TABLE people; -- \\' \" %s ? $1 :name \N{GRINNING FACE}"
INSERT = "INSERT INTO people (id, name) VALUES (:id, :name)"
BIG = 9_007_199_254_740_993


def test_a_query_gives_an_object_for_each_row(db):
    query = "SELECT id, name FROM people WHERE id > :after OR name = :name ORDER BY id LIMIT :count;"

    assert db.rows(query, {"after": 1, "name": "Ada", "count": 2}) == [
        {"id": 1, "name": "Ada"},
        {"id": 2, "name": "Bo"},
    ]
    assert db.rows(query, 9, parameters={"after": "$.input", "name": None, "count": 2}) == []


def test_a_value_never_becomes_sql(db):
    assert db.rows(INSERT, {"id": 4, "name": AWKWARD}, writes=True) == [{"affected_rows": 1}]

    assert db.names() == ["Ada", "Bo", "Cy", AWKWARD]
    assert db.rows("SELECT id FROM people WHERE name = :name", {"name": AWKWARD}) == [{"id": 4}]


def test_a_colon_in_a_string_a_name_or_a_comment_is_no_placeholder(db):
    query = """-- it's :one;
        SELECT 'at :two; it''s 100% ?' AS "a :three", /* :four ' */ :five AS five -- :six"""

    assert db.rows(query, {"five": 5}) == [{"a :three": "at :two; it's 100% ?", "five": 5}]


def test_postgresqls_casts_slices_operators_and_quoting_are_left_alone(on_postgres):
    query = r"""SELECT :n::text AS a, (ARRAY[1,2,3])[2:two] AS b, $x$ :no $$ $x$ AS c, E'\' :no' AS d,
        '\' AS e, '{"k":1}'::jsonb ? :key AS f /* /* nested */ :no */ FROM (SELECT 2 AS two) AS t"""

    assert on_postgres.rows(query, {"n": 7, "key": "k"}) == [
        {"a": "7", "b": [2], "c": " :no $$ ", "d": "' :no", "e": "\\", "f": True}
    ]


def test_mysqls_quoting_and_comments_are_left_alone(on_mariadb):
    query = "SELECT '\\' :no' AS `:no`, @v := :n AS v, 5--:n AS difference # :no"

    assert on_mariadb.rows(query, {"n": 2}) == [{":no": "' :no", "v": 2, "difference": 7}]


def test_a_list_is_bound_to_in(db):
    def ids(condition, wanted):
        rows = db.rows(f"SELECT id FROM people WHERE {condition} ORDER BY id", {"wanted": wanted})
        return [row["id"] for row in rows]

    assert ids("id IN (:wanted)", [1, 3]) == [1, 3]
    assert ids("name not in :wanted", ["Ada", "null", AWKWARD]) == [2, 3]
    assert ids("name IN ( :wanted )", "Bo") == [2]
    assert ids("id IN (:wanted)", []) == []
    assert ids("id NOT IN (:wanted)", []) == [1, 2, 3]


def test_the_in_of_position_takes_no_list(on_server):
    query = """
        SELECT POSITION(:part IN :text) AS a, position(lower('C') in (:text)) AS b,
            POSITION(CASE WHEN id IN (:ids) THEN 'a' END IN :text) AS c
        FROM people WHERE id IN (:ids)
    """

    assert on_server.rows(query, {"part": "b", "text": "abc", "ids": [1, 9]}) == [{"a": 2, "b": 3, "c": 1}]


def test_postgresql_takes_a_list_as_an_array_or_as_json_as_the_query_needs(on_postgres):
    value = ['a"b\\', None, "NULL", ""]

    rows = on_postgres.rows("SELECT :a::text[] AS a, :b::jsonb AS b", {"a": value, "b": [{"k": value}]})

    assert rows == [{"a": value, "b": [{"k": value}]}]


def test_a_list_of_objects_is_written_in_one_transaction(db):
    new = [{"id": 4, "name": "Di"}, {"id": 5, "name": "Ed"}]

    assert db.error(INSERT, [*new, {"id": 1, "name": "Again"}], writes=True).code == "sql_error"
    assert db.rows(INSERT, [], writes=True) == []
    assert db.names() == ["Ada", "Bo", "Cy"]
    assert db.rows(INSERT, new, writes=True) == [{"affected_rows": 2}]
    assert db.names() == ["Ada", "Bo", "Cy", "Di", "Ed"]


def test_repeated_column_names_lose_nothing(db):
    rows = db.rows("SELECT a.id, b.id, 7 AS id_2 FROM people a, people b WHERE a.id = 1 AND b.id = 3")

    assert rows == [{"id": 1, "id_3": 3, "id_2": 7}]


def test_postgresqls_values_are_kept(on_postgres):
    on_postgres.execute("ALTER DATABASE shop SET DateStyle = 'German'")
    on_postgres.execute("ALTER DATABASE shop SET TimeZone = 'Europe/Berlin'")
    expected = {
        "19.90::numeric(8, 2)": 19.9,
        "12345678901234567.89": "12345678901234567.89",
        f"{BIG}::numeric * 1000000": BIG * 1_000_000,
        ":big::bigint": BIG,
        ":price * 3": 0.3,
        "0.1::float8 + 0.2": 0.1 + 0.2,
        "'NaN'::float8": "NaN",
        ":day::date + :days": "2026-03-01",
        "'infinity'::timestamp": "infinity",
        "'2026-02-28 23:59:59.000001'::timestamp": "2026-02-28T23:59:59.000001",
        ":instant::timestamptz": "2026-07-01T12:00:00+02:00",
        "'24:00'::time": "24:00:00",
        "'1 month 2 hours'::interval": "P1MT2H",
        "'\\x00ff'::bytea": "AP8=",
        """'{"a": [1.5, 0.12345678901234567890]}'::jsonb""": {"a": [1.5, "0.12345678901234567890"]},
        "'[0:1]={1.5,NULL}'::numeric[]": [1.5, None],
    }
    given = {"big": BIG, "price": 0.1, "day": "2026-02-28", "days": 1, "instant": "2026-07-01T10:00:00Z"}

    (row,) = on_postgres.rows(f"SELECT {', '.join(expected)}", given)

    on_postgres.execute("ALTER DATABASE shop RESET ALL")
    assert json.dumps(list(row.values())) == json.dumps(list(expected.values()))


def test_mariadbs_values_are_kept(on_mariadb):
    columns = {
        "decimal(8, 2)": 19.9,
        "decimal(30, 2)": "12345678901234567.89",
        "bigint unsigned": 2**64 - 1,
        "double": 0.1 + 0.2,
        "double precision": 1.5e300,
        "date": "0000-00-00",
        "datetime(6)": "2026-02-28T23:59:59.000001",
        "time": "-838:59:59",
        "bit(9)": 257,
        "text": "01067",
    }
    given = {f"c{index}": value for index, value in enumerate(columns.values())}
    declared = ", ".join(f"{name} {type}" for name, type in zip(given, columns, strict=True))
    on_mariadb.execute(f"CREATE OR REPLACE TABLE kept ({declared}, bytes blob, id serial)")
    insert = f"INSERT INTO kept VALUES (:{', :'.join(given)}, FROM_BASE64(:bytes), NULL)"
    given["bytes"] = "AP8="

    assert on_mariadb.rows(insert, given, writes=True) == [{"affected_rows": 1, "last_insert_id": 1}]
    assert json.dumps(on_mariadb.rows("SELECT * FROM kept")) == json.dumps([given | {"id": 1}])


def test_sqlites_values_are_kept(on_sqlite):
    rows = on_sqlite.rows("SELECT :big AS a, x'00ff' AS b, 1e999 AS c, :list AS d", {"big": BIG, "list": [1]})

    assert rows == [{"a": BIG, "b": "AP8=", "c": "inf", "d": "[1]"}]


def test_the_databases_error_is_passed_on(db):
    error = db.error("SELECT nmae FROM people")

    assert (error.code, error.retryable) == ("sql_error", False)
    assert "nmae" in error.message
    assert error.details["database_code"]


def test_a_placeholder_whose_type_postgresql_cannot_infer_is_named(on_postgres):
    error = on_postgres.error("SELECT id FROM people WHERE :name IS NULL OR name = :name", {"name": None})

    assert "parameter :name. Give it a type" in error.message


def test_a_missing_value_is_named(on_sqlite):
    assert on_sqlite.error(INSERT, [{"id": 4, "name": "Di"}, {"id": 5, "Name": "Ed"}]).message == (
        'Tool "it" needs a value for :name, but item 1 of the input has no "name". Did you mean "Name"?'
    )


@pytest.mark.parametrize(
    ("query", "parameters", "message"),
    [
        ("SELECT 1; DELETE FROM people", None, "several statements"),
        ("-- SELECT 1", None, "no statement"),
        ("SELECT '{{ input.name }}'", None, "not a template"),
        ("SELECT :total", {"totl": 1}, 'no value for :total. Did you mean "totl"'),
        ("SELECT 1 WHERE a LIKE '%:word%'", {"word": "a"}, "no :word outside quotes"),
    ],
)
def test_a_mistake_in_a_query_shows_at_validation(query, parameters, message):
    with pytest.raises(ValidationError, match=message):
        parse_tool({"kind": "sql", "connection": "db", "query": query, "parameters": parameters})


def test_what_is_a_mistake_only_in_the_connections_dialect_shows_at_the_call(on_sqlite):
    assert "as :name" in on_sqlite.error("SELECT ?").message
    assert "several statements" in on_sqlite.error("SELECT $$; DELETE FROM people; $$").message


def test_an_agent_is_told_the_placeholders():
    described = Database("postgresql://me@db.example.com/shop").tool(INSERT).describe()

    assert described.input_schema["required"] == ["id", "name"]
