"""Escaping and unescaping HTML. The tables of entities are the server's."""

import re

import _server

_ENTITY = re.compile(r"&(#[0-9]+;?|#[xX][0-9a-fA-F]+;?|[A-Za-z][A-Za-z0-9]{0,31};?)")
_NAMED, _NUMBERED = _server.html_entities()


def escape(s, quote=True):
    s = s.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return s.replace('"', "&quot;").replace("'", "&#x27;") if quote else s


def unescape(s):
    return "".join([_decode(part) if index % 2 else part for index, part in enumerate(_ENTITY.split(s))])


def _decode(entity):
    if entity[0] == "#":
        digits = entity[1:].rstrip(";")
        number = int(digits[1:], 16) if digits[0] in "xX" else int(digits)
        if number > 0x10FFFF or 0xD800 <= number <= 0xDFFF:
            return "\ufffd"
        return _NUMBERED.get(number, chr(number))
    # Some old names need no semicolon, so the longest name at the start counts.
    for length in range(len(entity), 1, -1):
        if entity[:length] in _NAMED:
            return _NAMED[entity[:length]] + entity[length:]
    return f"&{entity}"
