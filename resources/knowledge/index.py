"""Ranks a knowledge base's passages: by BM25 over their terms, by their vectors, or by both.

The store has each passage's terms and vector, and a process that searches keeps them in memory as arrays.
The databases' own text search would not do. PostgreSQL's ranks without regard to how rare a word is, and one
FTS5 table would mix the statistics of all organisations. This way both databases rank alike.

A document's `edition` never changes, so catching up with the store means loading the new editions and masking
the old. They are kept in segments of falling size, so that a small change to a large base costs little.
"""

import math
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from agent_nodes.knowledge import Found
from resources.knowledge.text import COUNT_BITS, MAX_COUNT, ROW_BITS, TERM_SHIFT, query_terms
from resources.store import knowledge
from resources.store.database import Connection
from resources.store.knowledge import BaseRecord, Edition, PassageId

K1, B = 1.2, 0.75
"""BM25's usual constants."""
FUSION_CONSTANT = 60
CANDIDATES = 50
"""How many of each ranking's best passages are fused."""
MAX_CACHED_BYTES = 2**30

Ranking = list[tuple[PassageId, float]]


@dataclass(frozen=True)
class QueryVector:
    model: str
    """Only passages with the same `Edition.model` can be compared with it."""
    data: bytes


class Segment:
    """The passages of some editions that share an embedding model, one to a row. It never changes."""

    def __init__(self, db: Connection, editions: Sequence[Edition]) -> None:
        self.editions = sorted(editions)
        self.model = editions[0].model
        self.sizes = np.array([edition.passages for edition in self.editions])
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.rows = int(self.sizes.sum())
        self.lengths = np.zeros(self.rows, np.float32)
        self.vectors: NDArray[np.float32] | None = None
        starts = dict(zip((edition.id for edition in self.editions), self.starts.tolist(), strict=True))
        postings = bytearray()
        for batch in knowledge.read_terms_and_vectors(db, list(starts)):
            rows = np.array([starts[each.edition] + each.position for each in batch], np.uint64)
            terms = np.frombuffer(b"".join(each.terms for each in batch), "<u8")
            owners = np.repeat(np.arange(len(batch)), [len(each.terms) // 8 for each in batch])
            postings += (terms | rows[owners] << COUNT_BITS).astype(np.uint64).tobytes()
            self.lengths[rows] = np.bincount(owners, (terms & MAX_COUNT).astype(np.float32), len(batch))
            for row, each in zip(rows.tolist(), batch, strict=True):
                if each.vector:
                    self._set_vector(row, np.frombuffer(each.vector, "<f4"))
        self.postings = np.frombuffer(postings, np.uint64)
        self.postings.sort()

    def _set_vector(self, row: int, vector: NDArray[np.float32]) -> None:
        if self.vectors is None:
            self.vectors = np.zeros((self.rows, len(vector)), np.float32)
        if len(vector) == self.vectors.shape[1]:
            self.vectors[row] = vector

    @property
    def size_bytes(self) -> int:
        return (
            self.postings.nbytes + self.lengths.nbytes + (0 if self.vectors is None else self.vectors.nbytes)
        )

    def occurrences(self, term: np.uint64) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """Return the rows that have the term, and how often each does."""
        first = self.postings.searchsorted(term)
        last = self.postings.searchsorted(term | np.uint64(2**TERM_SHIFT - 1), "right")
        found = self.postings[first:last]
        return (found >> COUNT_BITS & 2**ROW_BITS - 1).astype(np.intp), (found & MAX_COUNT).astype(np.float32)

    def best(self, scores: NDArray[np.float32], count: int) -> Ranking:
        """Return the passages with the highest positive scores."""
        least = np.partition(scores, -count)[-count] if count < self.rows else 0
        rows = np.flatnonzero((scores >= least) & (scores > 0))
        rows = rows[np.argsort(-scores[rows], kind="stable")[:count]]
        places = zip(rows, self.starts.searchsorted(rows, "right") - 1, strict=True)
        return [
            (PassageId(self.editions[index].id, int(row - self.starts[index])), float(scores[row]))
            for row, index in places
        ]


class Index:
    """One revision of a knowledge base. It never changes, so any thread may search it."""

    def __init__(self, db: Connection, base: BaseRecord, earlier: Sequence[Segment]) -> None:
        self.revision = base.revision
        live = set(knowledge.read_live_editions(db, base))
        self.documents = {edition.id: edition.document for edition in live}
        self._languages = {edition.language for edition in live}
        self.segments = [
            segment
            for model in {edition.model for edition in live}
            for segment in _catch_up(
                db,
                [each for each in earlier if each.model == model],
                {each for each in live if each.model == model},
            )
        ]
        self._parts = [
            (segment, np.repeat([each in live for each in segment.editions], segment.sizes))
            for segment in self.segments
        ]
        self._rows = sum(edition.passages for edition in live)
        total_length = sum(float(segment.lengths[is_live].sum()) for segment, is_live in self._parts)
        self._mean_length = max(total_length / max(self._rows, 1), 1)

    def by_keywords(self, query: str, count: int) -> Ranking:
        scores = [np.zeros(segment.rows, np.float32) for segment in self.segments]
        for term in query_terms(query, self._languages):
            found = [segment.occurrences(term) for segment in self.segments]
            having = sum(
                int(live[rows].sum()) for (_, live), (rows, _) in zip(self._parts, found, strict=True)
            )
            rarity = math.log(1 + (self._rows - having + 0.5) / (having + 0.5))
            for segment, score, (rows, counts) in zip(self.segments, scores, found, strict=True):
                damping = K1 * (1 - B + B * segment.lengths[rows] / self._mean_length)
                score[rows] += rarity * counts * (K1 + 1) / (counts + damping)
        parts = zip(self._parts, scores, strict=True)
        return _top([each for (part, live), score in parts for each in part.best(score * live, count)], count)

    def by_vector(self, query: QueryVector, in_database: dict[PassageId, float], count: int) -> Ranking:
        """Vectors are stored with length 1, so their product is their cosine."""
        vector = np.frombuffer(query.data, "<f4")
        found = {
            id: cosine for id, cosine in in_database.items() if id.edition in self.documents and cosine > 0
        }
        for segment, is_live in self._parts:
            vectors = segment.vectors
            if segment.model == query.model and vectors is not None and vectors.shape[1] == len(vector):
                # Unlike `@`, this uses one thread, and so does not wait for a core that runs are using.
                found.update(segment.best(np.einsum("ij,j->i", vectors, vector) * is_live, count))
        return _top(list(found.items()), count)


def _catch_up(db: Connection, earlier: list[Segment], live: set[Edition]) -> list[Segment]:
    """Keep the segments that are mostly live and much larger than what is new, and load the rest as one."""
    kept = [each for each in earlier if 2 * _count(live.intersection(each.editions)) > each.rows]
    missing = live.difference(*(each.editions for each in kept))
    while kept and kept[-1].rows <= 2 * _count(missing):
        last = kept.pop()
        missing |= live.intersection(last.editions)
    return [*kept, Segment(db, list(missing))] if missing else kept


def _count(editions: set[Edition]) -> int:
    return sum(edition.passages for edition in editions)


def _top(ranking: Ranking, count: int) -> Ranking:
    return sorted(ranking, key=lambda each: (-each[1], each[0]))[:count]


def _fuse(rankings: Sequence[Ranking], count: int) -> Ranking:
    """Combine by reciprocal rank, because BM25 scores and cosines are on different scales."""
    scores = defaultdict[PassageId, float](float)
    for ranking in rankings:
        for rank, (passage, _) in enumerate(ranking, 1):
            scores[passage] += 1 / (FUSION_CONSTANT + rank)
    # The sort is stable, so the first ranking breaks ties.
    return sorted(scores.items(), key=lambda each: -each[1])[:count]


class Indexes:
    """The indexes that a process has loaded. All its threads share it.

    Beyond `MAX_CACHED_BYTES`, those that were searched longest ago are dropped, but never the last one.
    """

    def __init__(self) -> None:
        self._loaded: OrderedDict[tuple[int, str], Index] = OrderedDict()
        self._lock = threading.Lock()
        self._loading = threading.Lock()

    @property
    def size_bytes(self) -> int:
        return sum(segment.size_bytes for index in self._loaded.values() for segment in index.segments)

    def search(
        self, db: Connection, base: BaseRecord, query: str, vector: QueryVector | None, limit: int
    ) -> list[Found]:
        """Search the snapshot that `db` sees, from which `base` must have been read. This blocks."""
        index = self._index(db, base)
        if vector is None:
            ranking = index.by_keywords(query, limit)
        else:
            in_database = knowledge.find_nearest(db, base, vector.model, vector.data)
            nearest = index.by_vector(vector, in_database, CANDIDATES)
            ranking = _fuse([index.by_keywords(query, CANDIDATES), nearest], limit)
        texts = knowledge.read_texts(db, [passage for passage, _ in ranking])
        return [
            Found(
                text=found.text, document=index.documents[id.edition], page=found.page, score=round(score, 5)
            )
            for id, score in ranking
            if (found := texts.get(id))
        ]

    def _index(self, db: Connection, base: BaseRecord) -> Index:
        key = base.organisation_id, base.name
        index = self._loaded.get(key)
        if index is None or index.revision != base.revision:
            # One at a time, or twenty searches after a restart would each load the same arrays.
            with self._loading:
                index = self._loaded.get(key)
                if index is None or index.revision != base.revision:
                    index = Index(db, base, index.segments if index else [])
                self._keep(key, index)
        else:
            self._keep(key, index)
        return index

    def _keep(self, key: tuple[int, str], index: Index) -> None:
        with self._lock:
            self._loaded[key] = index
            self._loaded.move_to_end(key)
            while len(self._loaded) > 1 and self.size_bytes > MAX_CACHED_BYTES:
                self._loaded.popitem(last=False)
