"""Splits a document into passages, and text into the terms that keyword search compares.

A word's term is its stem, without accents. Scripts that put no spaces between words have no such units, so
their terms are overlapping runs of characters. That goes by script and not by the knowledge base's language,
so a Chinese name is found in an English document.

Terms are stored with their passages, so a change here needs a migration that indexes every document again.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import blake2b

import numpy as np
import regex
import Stemmer
from numpy.typing import NDArray
from semantic_text_splitter import MarkdownSplitter, TextSplitter

from agent_nodes.files import Page
from resources.store.knowledge import NewPassage

PASSAGE_CHARACTERS = 1_000
DENSE_PASSAGE_CHARACTERS = 400
DENSE_LANGUAGES = ("zh", "ja")
OVERLAP_SHARE = 0.15
MAX_HEADING_CHARACTERS = 300

# A posting is 64 bits: a term's hash, then the passage's row in an index, then how often the term occurs.
ROW_BITS, COUNT_BITS = 24, 4
TERM_SHIFT = ROW_BITS + COUNT_BITS
MAX_COUNT = 2**COUNT_BITS - 1

_IN_PAIRS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}ー"
_IN_THREES = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_LETTERS = r"[\p{L}\p{M}\p{N}]"
_PIECE = regex.compile(
    rf"([[{_IN_PAIRS}]&&{_LETTERS}]+)|([[{_IN_THREES}]&&{_LETTERS}]+)|([{_LETTERS}--[{_IN_PAIRS}{_IN_THREES}]]+)",
    regex.V1,
)
_ONLY_HEADINGS = regex.compile(r"(?:#{1,6} .*+\s*+)+")
_INVISIBLE = regex.compile(r"\p{Cf}")
# A PDF breaks its lines wherever they are full, which in these scripts is inside a word.
_BREAK_IN_WORD = regex.compile(
    rf"(?<=[{_IN_PAIRS}{_IN_THREES}])(?<!\p{{Hangul}})\r?\n(?=[{_IN_PAIRS}{_IN_THREES}])"
)
# Accents, and the optional vowel marks of Hebrew and Arabic. The marks of Indic scripts are letters.
_ACCENTS = regex.compile(r"[\u0300-\u036f\u0591-\u05c7\u064b-\u0652]")


class Analyser:
    """Finds the terms of texts in one language. A stemmer has state, so use it on one thread."""

    def __init__(self, language: str) -> None:
        self._stemmer = None
        with suppress(KeyError):
            self._stemmer = Stemmer.Stemmer({"nb": "no", "nn": "no"}.get(language, language))
        self._hashes_of_words: dict[str, int] = {}

    def count_terms(self, text: str) -> Counter[int]:
        """Return how often each term occurs, by its hash."""
        return Counter(self._hashes(text))

    def postings(self, text: str) -> bytes:
        """Return the text's postings, with no row."""
        counts = self.count_terms(text).items()
        return np.array([term | min(count, MAX_COUNT) for term, count in counts], "<u8").tobytes()

    def _hashes(self, text: str) -> Iterator[int]:
        if not text.isascii():
            text = _BREAK_IN_WORD.sub("", _INVISIBLE.sub("", unicodedata.normalize("NFKC", text)))
        for in_pairs, in_threes, word in _PIECE.findall(text.casefold()):
            if word:
                yield self._hashes_of_words.get(word) or self._hash_word(word)
            elif in_pairs:
                # Single characters too, because many are whole words.
                yield from map(_hash, [*in_pairs, *_runs(in_pairs, 2)])
            else:
                yield from map(_hash, _runs(in_threes, 3) or [in_threes])

    def _hash_word(self, word: str) -> int:
        stem = self._stemmer.stemWord(word) if self._stemmer else word
        term = self._hashes_of_words[word] = _hash(_ACCENTS.sub("", unicodedata.normalize("NFD", stem)))
        return term


def _runs(text: str, length: int) -> list[str]:
    return [text[start : start + length] for start in range(len(text) - length + 1)]


def _hash(term: str) -> int:
    return int.from_bytes(blake2b(term.encode(), digest_size=8).digest()) >> TERM_SHIFT << TERM_SHIFT


def query_terms(query: str, languages: Iterable[str]) -> NDArray[np.uint64]:
    """There are two languages while a knowledge base is being indexed again in another."""
    terms = {term for language in languages for term in Analyser(language).count_terms(query)}
    return np.array(sorted(terms), np.uint64)


def split(name: str, pages: Sequence[Page], language: str) -> list[NewPassage]:
    """Split at the largest boundary that fits: a heading, a paragraph, a sentence. No passage spans pages."""
    size = DENSE_PASSAGE_CHARACTERS if language in DENSE_LANGUAGES else PASSAGE_CHARACTERS
    is_markdown = name.lower().endswith((".md", ".markdown"))
    splitter = (MarkdownSplitter if is_markdown else TextSplitter)(size, overlap=int(size * OVERLAP_SHARE))
    analyser = Analyser(language)
    # The name counts as a part of each passage, since it often says what the text only implies.
    title = regex.sub(r"\.[a-zA-Z]{2,8}$", "", name)
    return [
        NewPassage(page.number, text, analyser.postings(f"{title} {text}"))
        for page in pages
        for text in _with_headings_joined(splitter.chunks(page.text.replace("\0", "")))
    ]


def _with_headings_joined(chunks: list[str]) -> Iterator[str]:
    """The splitter leaves a heading by itself if its section is long. Alone, it would answer nothing."""
    headings = ""
    for index, chunk in enumerate(chunks, 1):
        joined = chunk if chunk.startswith(headings) else f"{headings}\n\n{chunk}"
        if index < len(chunks) and len(joined) <= MAX_HEADING_CHARACTERS and _ONLY_HEADINGS.fullmatch(chunk):
            headings = joined
        else:
            yield joined
            headings = ""
