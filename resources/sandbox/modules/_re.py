"""The functions of `re` that take a pattern, with a `$` that matches before a final newline, as in Python.

Monty's matches only at the very end. `rewriting.py` puts these in the place of Monty's functions.
"""

import re


def _fit(pattern, flags, string="\n"):
    """A look-ahead limits the length of text that can be searched, so add none if it would change nothing."""
    is_text = isinstance(pattern, str) and isinstance(string, str)
    if not (is_text and "$" in pattern and string.endswith("\n")) or flags & re.MULTILINE:
        return pattern
    parts = re.findall(r"(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|.", pattern)
    return "".join([r"(?:$|(?=\n\Z))" if part == "$" else part for part in parts])


def compile(pattern, flags=0):
    return re.compile(_fit(pattern, flags), flags)


def findall(pattern, string, flags=0):
    return re.findall(_fit(pattern, flags, string), string, flags)


def finditer(pattern, string, flags=0):
    return re.finditer(_fit(pattern, flags, string), string, flags)


def fullmatch(pattern, string, flags=0):
    return re.fullmatch(_fit(pattern, flags, string), string, flags)


def match(pattern, string, flags=0):
    return re.match(_fit(pattern, flags, string), string, flags)


def search(pattern, string, flags=0):
    return re.search(_fit(pattern, flags, string), string, flags)


def split(pattern, string, maxsplit=0, flags=0):
    return re.split(_fit(pattern, flags, string), string, maxsplit=maxsplit, flags=flags)


def sub(pattern, repl, string, count=0, flags=0):
    return re.sub(_fit(pattern, flags, string), repl, string, count=count, flags=flags)


def subn(pattern, repl, string, count=0, flags=0):
    return re.subn(_fit(pattern, flags, string), repl, string, count=count, flags=flags)
