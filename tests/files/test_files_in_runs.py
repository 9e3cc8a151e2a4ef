import asyncio

import pytest

from agent_nodes.errors import DagwrightError
from tests.files.samples import archive, rows, workbook
from tests.support.building import chain, node


def stored(home, data, name):
    return asyncio.run(home.app.files(home.key.organisation_id).put(data, name, "")).model_dump()


def read(as_="rows", **fields):
    return node("read", "read_file", **{"as": as_}, **fields)


def test_a_run_reads_a_sheet_and_writes_another(home):
    sheet = stored(home, "Leads\n\nname;amount;zip\nZoë Müller;12,5;01067".encode("cp1252"), "leads.csv")
    flow = chain(
        read(file="$.input.attachments", types={"amount": "number"}),
        node("write", "write_file", name="{{ nodes.start.output.month }}.xlsx"),
    )

    made = home.run(flow, {"attachments": [sheet], "month": "May"}).output

    assert (made["name"], made["content_type"].endswith("spreadsheetml.sheet")) == ("May.xlsx", True)
    assert rows(home.app.files(home.key.organisation_id).find(made["file"])) == [
        {"name": "Zoë Müller", "amount": 12.5, "zip": "01067"}
    ]
    assert (
        home.run(chain(read("text")), made).output
        == 'Sheet "Sheet1":\nname,amount,zip\nZoë Müller,12.5,01067'
    )


@pytest.mark.settings(max_unpacked_bytes=100_000)
def test_a_file_past_a_limit_fails_its_own_run_only(home):
    bomb = archive({"xl/workbook.xml": b" " * 100_001})
    far_cell = workbook(lambda _, sheet: sheet.write("CL1048576", "x"), Leads=[["a", "b"]])
    home.publish(chain(read()))

    errors = [home.run("flow", stored(home, data, "a.xlsx")).error.message for data in (bomb, far_cell)]

    assert "unpacks to 100,001 bytes; the limit is 100,000 (DAGWRIGHT_MAX_UNPACKED_BYTES)" in errors[0]
    assert "DAGWRIGHT_MAX_CONVERSION_MEMORY_BYTES" in errors[1]
    assert home.run("flow", stored(home, b"a\nb", "a.csv")).output == [{"a": "b"}]


def test_rows_that_are_nested_too_deeply_are_refused(home):
    deep = stored(home, b'{"a": ' + b"[" * 150 + b"]" * 150 + b"}", "a.jsonl")

    assert 'read from "a.jsonl" is nested too deeply' in home.run(chain(read()), deep).error.message


def test_a_value_that_is_not_one_file_is_named(home):
    sheet = stored(home, b"a\nb", "a.csv")

    assert "must give one file, but gave 2 files" in home.run(chain(read()), [sheet, sheet]).error.message
    assert "but gave: leads.csv" in home.run("flow", "leads.csv").error.message


TOOL = """
from dagwright import File, ToolFiles

def double(sheet: File, files: ToolFiles):
    rows = files.read_rows(sheet, types={"n": "number"})
    made = files.write("doubled.csv", [{"n": 2 * row["n"]} for row in rows])
    return [files.read_text(made), files.write("raw.bin", files.read(sheet)[::-1])]
"""


def test_a_python_tool_reads_and_makes_files(home, tmp_path):
    (tmp_path / "tool.py").write_text(TOOL)
    tools = {"double": {"kind": "python", "function": f"{tmp_path}/tool.py:double"}}
    sheet = stored(home, b"id;n\na;1,5", "a.csv")

    text, raw = home.run(chain(node("double", "tool", tool="double"), tools=tools), {"sheet": sheet}).output

    assert (text, home.app.files(home.key.organisation_id).find(raw["file"])) == ("n\n3.0\n", b"5,1;a\nn;di")
    assert home.run("flow", {"sheet": sheet | {"file": "0"}}).error.code == "missing_file"


def test_a_field_for_a_file_takes_only_a_file(home):
    home.publish(chain(input_schema={"properties": {"sheet": {"format": "file"}}}))

    with pytest.raises(DagwrightError, match="is not a file"):
        home.start("flow", {"sheet": "leads.csv"})
