import csv
import json
from io import BytesIO, StringIO
from zipfile import ZipFile

import pytest

from agent_nodes.errors import StepError
from resources.formats.writing import encode_file
from tests.files.samples import rows

RISKY = ["=1+1", "+49 30 123", "-2+3", "@SUM(A1)", "{=A1}", "'=quoted", "<r>&</r>", "http://example.com"]


def encoded(name, value, columns=None):
    return encode_file(name, value, columns)[0]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.XLSX", "a.jsonl", "a.json"])
def test_what_is_written_reads_back_the_same(name):
    table = [{"=name": text, "zip": "01067", "city": 'Köln, "Süd"\nTor 2'} for text in RISKY]

    assert rows(encoded(name, table), name) == table


def test_text_in_a_csv_is_no_formula_and_numbers_stay_numbers():
    cells = ["=1+1", " @A1", "\t=A1", "-2+3", "-12.5", -3, 5e-05, None, True, ["a"]]

    assert list(csv.reader(StringIO(encoded("a.csv", [cells]).decode()))) == [
        ["'=1+1", "' @A1", "'\t=A1", "'-2+3", "-12.5", "-3", "0.00005", "", "true", '["a"]']
    ]


def test_text_in_a_workbook_is_no_formula_or_link():
    sheet = ZipFile(BytesIO(encoded("a.xlsx", [RISKY]))).read("xl/worksheets/sheet1.xml")

    assert b"<f" not in sheet and b"hyperlink" not in sheet


def test_a_csv_has_a_byte_order_mark_only_if_excel_needs_one():
    assert encoded("a.csv", [{"a": "e"}, {"b": 1}]) == b"a,b\r\ne,\r\n,1\r\n"
    assert encoded("a.csv", [{"a": "é"}]).startswith(b"\xef\xbb\xbf")


def test_an_object_of_tables_makes_a_sheet_for_each():
    book = encoded(
        "a.xlsx", {"Asia/Pacific": [{"n": 1.5, "id": 10**17 + 1}], "asia-pacific": []}, ["id", "n"]
    )

    assert rows(book, sheet="Asia-Pacific") == [{"id": "100000000000000001", "n": 1.5}]
    assert rows(book, sheet="asia-pacific (2)") == []


def test_other_names_make_json_or_text():
    assert json.loads(encoded("a.json", {"a": [1]})) == {"a": [1]}
    assert encode_file("notes", "Zoë", None) == ("Zoë".encode(), "text/plain")


@pytest.mark.parametrize(
    ("name", "value", "why"),
    [
        ("a.pdf", "Hi", "not a format that can be made"),
        ("a.csv", "a,b", "needs a list of rows"),
        ("a.csv", [{"a": 1}, 2], "item 1 is: 2"),
        ("a.xlsx", [{"a": "x" * 32_768}], "row 2 is over Excel's 32,767"),
    ],
    ids=["pdf", "text", "mixed", "long"],
)
def test_nothing_is_cut_or_mislabelled(name, value, why):
    with pytest.raises(StepError, match=why):
        encoded(name, value)
