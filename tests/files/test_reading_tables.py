import re
import unicodedata
from datetime import date, datetime
from io import BytesIO
from zipfile import ZipFile

import pytest

from agent_nodes.errors import StepError
from tests.files.samples import archive, rows, word, workbook

HEADER, ZOE, JORG = "name,zip,amount\n", "Zoë Müller,01067,12.5\n", "Jörg Weiß,80331,1200\n"
CLEAN = HEADER + ZOE + JORG
GERMAN = "name;zip;amount\r\nZoë Müller;01067;12,5\r\nJörg Weiß;80331;1.200,00 €\r\n"
LEADS = [
    {"name": "Zoë Müller", "zip": "01067", "amount": 12.5},
    {"name": "Jörg Weiß", "zip": "80331", "amount": 1200},
]
TABLE = [list(LEADS[0]), *(list(lead.values()) for lead in LEADS)]

UNTIDY = {
    "a byte order mark": CLEAN.encode("utf-8-sig"),
    "semicolons, decimal commas and Windows-1252": GERMAN.encode("cp1252"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "a line that names the separator": "sep=;\r\n" + GERMAN,
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "accents as macOS stores them": unicodedata.normalize("NFD", CLEAN),
    "spaces around cells": CLEAN.replace(",", " , "),
    "a title": "Leads, March\n\n" + GERMAN,
    "a padded title with nothing below it": "Leads,,\n" + CLEAN,
    "empty rows and columns": "\n" + (HEADER + ZOE + ",,\n  \n" + JORG).replace("\n", ",,\n"),
    "a header on every page": HEADER + ZOE + HEADER + JORG,
    "two files joined": "\ufeff" + HEADER + ZOE + "\ufeff" + HEADER + JORG,
    "totals and a footnote": CLEAN + "Total,,1212.5\n\nSource: the CRM\n",
    "subtotals": HEADER + ZOE + "North Total,,12.5\n" + JORG + "Subtotal,,1200\nGrand Total,,1212.5",
    "zeros kept by a formula": CLEAN.replace("01067", '="01067"'),
    "a typed column in capitals": CLEAN.replace("amount", "AMOUNT "),
    "a workbook named .csv": workbook(Leads=TABLE),
    "a sheet with a title, beside notes": workbook(
        Notes=[["Read me"]], Leads=[["Leads"], [], *([None, *row] for row in TABLE)]
    ),
    "JSON Lines": '{"name": "Zoë Müller", "zip": "01067", "amount": "12,5"}\r\n\r\n'
    '{"name": "Jörg Weiß", "zip": "80331", "amount": 1200}',
}


@pytest.mark.parametrize("data", UNTIDY.values(), ids=UNTIDY)
def test_a_sheet_as_people_save_it_reads_as_a_clean_one(data):
    assert rows(data, types={"amount": "number"}) == LEADS


def test_a_csvs_cells_stay_text():
    assert rows('id,note,paid\n007,"a, ""b""\r\nc",\n1e5,=A1,') == [
        {"id": "007", "note": 'a, "b"\nc', "paid": ""},
        {"id": "1e5", "note": "=A1", "paid": ""},
    ]


def test_a_pound_sign_and_a_polish_letter_are_told_apart():
    assert rows("item,price\nTea,£5\nCake,£12.50".encode("cp1252"))[0]["price"] == "£5"
    assert rows("name;city\nŁukasz;Łódź\nMałgorzata;Gdańsk".encode("cp1250"))[0]["city"] == "Łódź"


@pytest.mark.parametrize("cell", ["naïve", "Anaïs", "œuvre", "±3", "µm", "©2027", "¥500", "5 m³", "«oui»"])
def test_one_accent_or_symbol_is_not_taken_for_another_languages_letter(cell):
    assert rows(f"name,n\n{cell},1".encode("cp1252"))[0]["name"] == cell


@pytest.mark.parametrize(
    ("cell", "encoding"),
    [
        ("Černý z Třebíče a Plzeň", "cp1250"),
        ("Işık Doğan İzmir", "cp1254"),
        ("Пётр Ильич Тверской", "cp1251"),
    ],
)
def test_another_encoding_is_used_when_the_text_is_clearly_in_it(cell, encoding):
    assert rows(f"name,n\n{cell},1".encode(encoding))[0]["name"] == cell


def test_every_row_that_is_left_out_is_noted():
    rows("Leads\n" + HEADER + ZOE + HEADER + JORG + "Total,,1212.5\n\nSource: the CRM", notes=(notes := []))

    assert [re.search(r"\d+", note)[0] for note in notes] == ["2", "4", "8", "6"]


def test_a_company_called_total_is_a_row():
    assert rows("name,amount\nShell,5\nTotal,7")[-1] == {"name": "Total", "amount": "7"}


def test_a_file_with_one_column_or_no_rows_is_a_table():
    assert rows("name\nAnn Lee\nBo|b\nCy") == [{"name": "Ann Lee"}, {"name": "Bo|b"}, {"name": "Cy"}]
    assert rows("Leads\n\n" + HEADER, types={"amount": "number"}) == []


REFUSED = {
    "": "it is empty",
    HEADER + "Lee, Ann,01067,3\n" + JORG: 'cell D2 has "3", but its column has no name',
    "name\nAnn\nLee, Bob\nCy, Dee\nEd\nFlo\nGus": "the header could be row 1 or 3",
    "Leads\n\nname\nAnn": "the header could be row 1 or 3",
    HEADER + '"Ann,01067,3\n' + JORG: "row 2 has a quote that is not closed",
    HEADER + "Ann\nLee,01067,3\n": r'row 2 \("Ann"\) has one cell',
    "phone,name,phone\n1,Ann,2": 'columns A and C are both called "phone"',
    HEADER + ZOE + "Jörg,803": "row 3 has fewer cells than the rest",
    CLEAN + "\nregion,code,target\nNorth,1,5": "a second table seems to begin in row 5",
    CLEAN.encode() + b"Ren\xe9,1,2": "line 4 is not valid in its encoding",
    "name\nDvořák".encode("cp1250"): 'line 2 has "Dvoøák" in windows-1252 or "Dvořák" in cp1250',
    "name\nÇelik\nGuðrún\ncrème".encode("cp1252"): 'unclear: line 3 has "Guðrún" in windows-1252',
    "name\nMüller".encode("mac_roman"): 'unclear: line 2 has "MŸller"',
    ZOE + JORG: 'row 1 has "01067", so it seems not to be a header',
    '{"a": 1}\n{"a": 2,}': "line 2 is not JSON",
    "<html><table>": "it is HTML",
    b"\x89PNG\0\0\0": "it is not text",
    word(""): 'it is a Word file, which has no rows. Use "as: text"',
    workbook(May=TABLE, June=TABLE): 'several sheets: "May", "June"',
    workbook(lambda _, sheet: sheet.write("XFD1048576", 1), Leads=TABLE): "stray cell",
    workbook(Leads=TABLE)[:900]: "it is damaged",
}


@pytest.mark.parametrize(("data", "why"), REFUSED.items(), ids=REFUSED.values())
def test_a_file_that_could_be_misread_fails_with_the_cause(data, why):
    with pytest.raises(StepError, match=f'"leads.csv" cannot be read: .*{why}') as caught:
        rows(data)

    assert caught.value.code == "unreadable_file"


def test_the_options_settle_what_the_file_leaves_open():
    assert rows("Ann,1\n", header_row=0, columns=["name", "n"]) == [{"name": "Ann", "n": "1"}]
    assert rows("phone,phone\n1,2", columns=["home", "work"]) == [{"home": "1", "work": "2"}]
    assert rows("x,y\nname,1\nAnn,2", header_row=2) == [{"name": "Ann", "1": "2"}]
    assert rows("n\n1,5", separator=";", types={"n": "number"}) == [{"n": 1.5}]
    assert rows("name\nŠ ą".encode("iso-8859-4"), encoding="iso-8859-4") == [{"name": "Š ą"}]
    assert rows(workbook(May=[["n"], [1]], June=[["n"], [2]]), sheet="june") == [{"n": 2}]


def column(type, *cells, **options):
    text = "id;x\n" + "".join(f"a;{cell}\n" for cell in cells)
    return [row["x"] for row in rows(text, types={"x": type}, **options)]


@pytest.mark.parametrize(
    ("type", "cells", "values"),
    [
        ("number", ["1.234", "12,5", ""], [1234, 12.5, None]),
        ("number", ["1.234", "0.125", "1,234,567.5", "1E+03"], [1.234, 0.125, 1234567.5, 1000]),
        ("number", ["1\u00a0234,5", "(3)", "4-", "−5", "１２", "1'200"], [1234.5, -3, -4, -5, 12, 1200]),
        ("integer", ["12.0", "12345678901234567890"], [12, 12345678901234567890]),
        ("boolean", ["TRUE", "no", "1"], [True, False, True]),
        ("date", ["01/02/2027", "31/01/2027"], ["2027-02-01", "2027-01-31"]),
        ("date", ["1/2/2027", "1/31/2027 2:05 PM"], ["2027-01-02", "2027-01-31T14:05:00"]),
        ("date", ["01.02.2027", "1 Feb 2027", "2027/2/1"], 3 * ["2027-02-01"]),
    ],
)
def test_a_columns_other_cells_say_how_it_is_written(type, cells, values):
    assert column(type, *cells) == values


@pytest.mark.parametrize(
    ("type", "cells", "why"),
    [
        ("number", ["7", "1.234"], 'could be 1.234 or 1234. Set "decimal_mark"'),
        ("number", ["7", "NaN"], "not a number"),
        ("number", ["7", "12%"], "not a number"),
        ("number", ["7", "12²"], "not a number"),
        ("number", ["$7", "€7"], r"an earlier row is in \$"),
        ("integer", ["7", "7,5"], "not a whole number"),
        ("date", ["2027-01-01", "01/02/2027"], 'could be 2027-02-01 or 2027-01-02. Set "date_order"'),
        ("date", ["2027-01-01", "46023"], "not a date"),
    ],
)
def test_a_cell_is_never_guessed(type, cells, why):
    with pytest.raises(StepError, match=f'row 3 has "{cells[1]}" in the column "x", .*{why}'):
        column(type, *cells)


def test_a_convention_can_be_stated():
    assert column("number", "1.234", decimal_mark=",") == [1234]
    assert column("date", "01/02/2027", date_order="month_first") == ["2027-01-02"]


def test_a_typed_column_must_exist():
    with pytest.raises(StepError, match=r'"amont", which it does not have\. Did you mean "amount"'):
        rows(CLEAN, types={"amont": "number"})


def test_a_workbooks_cells_are_read_as_excel_shows_them():
    def fill(book, sheet):
        sheet.merge_range("A2:A3", "East")
        sheet.write_number("B2", 1067, book.add_format({"num_format": "00000"}))
        sheet.write_formula("C2", "=0.1+0.2", None, 0.1 + 0.2)
        sheet.write_formula("C3", "=1/0", None, "#DIV/0!")

    table = [
        ["region", "zip", "share", "since", "paid"],
        [None, None, None, date(2027, 1, 31), True],
        [None, 80331, None, datetime.fromisoformat("2027-01-31T09:30"), None],
    ]

    assert rows(workbook(fill, Leads=table)) == [
        {"region": "East", "zip": "01067", "share": 0.3, "since": "2027-01-31", "paid": True},
        {"region": "East", "zip": 80331, "share": "#DIV/0!", "since": "2027-01-31T09:30:00", "paid": ""},
    ]


def test_a_formula_that_was_never_calculated_is_not_read_as_empty():
    made = ZipFile(BytesIO(workbook(Leads=[["a", "b"], [1, "=A2"]])))
    parts = {name: made.read(name).replace(b"</f><v>0</v>", b"</f><v></v>") for name in made.namelist()}

    with pytest.raises(StepError, match='cell B2 of "Leads" has a formula that was never calculated'):
        rows(archive(parts))
