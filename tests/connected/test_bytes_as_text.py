import pytest

from agent_nodes.text_encodings import decode_text


@pytest.mark.parametrize(
    ("text", "encoding", "content_type"),
    [
        ("Grüße", "utf-8", None),
        ("Grüße", "utf-8-sig", "text/csv; charset=iso-8859-1"),
        ("Grüße", "utf-16", "text/csv"),
        ("“5 €”", "cp1252", "text/plain; charset=iso-8859-1"),
        ("朱镕基", "gbk", 'text/plain; charset="gb2312"'),
        ("똠방각하", "cp949", "text/plain; charset=ks_c_5601-1987"),
        ("שלום", "iso-8859-8", "text/plain; charset=iso-8859-8-i"),
        ('<meta charset="koi8-r">Привет', "koi8-r", "text/html"),
        ('<?xml version="1.0" encoding="ISO-8859-2"?><a>Łódź</a>', "iso-8859-2", "application/xml"),
        ("Name;Straße\nMüller;Köln", "cp1252", "text/csv"),
        ("A naïve idea", "cp1252", None),
        ("Dvořák", "cp1250", None),
    ],
)
def test_text_is_read_as_its_writer_meant_it(text, encoding, content_type):
    assert decode_text(text.encode(encoding), content_type) == text
