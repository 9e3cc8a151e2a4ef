"""Decodes text whose sender may not have said what its encoding is.

Such text is nearly always UTF-8 or Windows-1252. A browser's detector finds the others well in a page of
prose, but a sheet may have one accent in all. It then reads naïve as the Latvian naīve, and £5 as Ł5. So its
guess counts only as far as the bytes give a reason for it.
"""

import re
from collections.abc import Callable, Iterator

WESTERN = "windows-1252"

ORDINARY = re.compile(r"(?<=[aeiouAEIOU])[ïÏ]|[œŒ](?=[iuIU])|(?<=m)[²³]|[\xa0«»©®™´°µ]")
"""What is at home in Western text, though the detector takes it for another language's letter."""
NOT_ASCII = re.compile(r"[^\0-\x7f]")
LETTER = re.compile(r"[A-Za-z]|[^\0-\x7f\xa0]")
ALPHABETS = ("àâçéèêëîïôœùûü", "áéíóúñü", "áàâãçéêíóôõú", "àèéìòù", "äöüßåæøé", "áéíóúðþæö")
"""French, Spanish, Portuguese, Italian, German and Nordic, and Icelandic without ý, which is Turkish ı."""
CLEAR_LETTERS = 4
"""A guess is clear if it reads this many letters differently, one of them in a word of no such alphabet."""
GARBLED = re.compile(r"[\x80-\x9f]|[a-z][ŠŽŒŸ]|Ÿ[a-z]|[A-Za-z][‚„†‡ˆ‰‹˜ƒ][a-z]|\b[À-Ý][à-ÿ]{3}")
"""What Mac and DOS accents, or a lone Cyrillic name, look like in Windows-1252. The detector misses these."""


def decode_text(
    data: bytes, content_type: str | None = None, on_doubt: Callable[[str], None] | None = None
) -> str:
    """Decode bytes as well as can be. This never fails: an invalid byte becomes U+FFFD.

    The encoding comes from a BOM, the content type's charset, or an HTML or XML declaration, in that order.
    Failing those, it is UTF-8 if the bytes are valid UTF-8, and is otherwise guessed. If the guess is
    uncertain, `on_doubt` is told why: 'line 2 has "Dvoøák" in windows-1252 or "Dvořák" in cp1250'.
    """
    from w3lib.encoding import html_body_declared_encoding, html_to_unicode, http_content_type_encoding

    encoding, text = html_to_unicode(content_type, data)
    is_certain = encoding.startswith(("utf", "iso2022"))
    if is_certain or http_content_type_encoding(content_type) or html_body_declared_encoding(data):
        return text
    western = _decode(data, WESTERN)
    places: list[int] = []
    is_foreign = False
    for at in _letters_in_dispute(data, western, encoding) if text != western else ():
        places.append(at)
        is_foreign = is_foreign or not _is_western(western[_word_at(data, at)])
        if is_foreign and len(places) >= CLEAR_LETTERS:
            return text
    if on_doubt and places:
        on_doubt(_describe(data, places[0], WESTERN, encoding))
    elif on_doubt and (garbled := GARBLED.search(western)):
        on_doubt(_describe(data, garbled.start(), WESTERN))
    return text if is_foreign else western


def _decode(data: bytes, encoding: str) -> str:
    from w3lib.encoding import to_unicode

    return to_unicode(data, encoding)


def _letters_in_dispute(data: bytes, western: str, encoding: str) -> Iterator[int]:
    """Yield the first place of each byte that is part of a word and speaks for the other encoding.

    Windows-1252 has one character for each byte, so a place is the same in `data` and in `western`.
    """
    upper_half = (bytes([byte]) for byte in range(128, 256))
    disputed = {byte[0] for byte in upper_half if _decode(byte, encoding) != _decode(byte, WESTERN)}
    for found in NOT_ASCII.finditer(western):
        if data[at := found.start()] not in disputed or ORDINARY.match(western, at):
            continue
        if LETTER.search(western[max(at - 1, 0) : at] + western[at + 1 : at + 2]):
            disputed.remove(data[at])
            yield at


def _is_western(word: str) -> bool:
    accented = set(NOT_ASCII.findall(word.lower()))
    return any(accented.issubset(alphabet) for alphabet in ALPHABETS)


def _word_at(data: bytes, at: int) -> slice:
    gap = rb"[^A-Za-z\x80-\xff]"
    before, after = re.split(gap, data[max(at - 20, 0) : at])[-1], re.split(gap, data[at : at + 20])[0]
    return slice(at - len(before), at + len(after))


def _describe(data: bytes, at: int, *encodings: str) -> str:
    word, line = data[_word_at(data, at)], data.count(b"\n", 0, at) + 1
    return f"line {line:,} has " + " or ".join(f'"{_decode(word, each)}" in {each}' for each in encodings)
