"""Measure how well a knowledge base finds XQuAD's answers, and how quickly it searches 100,000 passages."""

import argparse
import asyncio
import json
import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median, quantiles

import numpy as np
import psutil

from agent_nodes.files import File, Page
from agent_runtime.engine import knowledge as engine
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.settings import Settings
from agent_runtime.services import knowledge
from agent_runtime.services.app import open_app
from agent_runtime.services.library import put_library_entry
from agent_runtime.services.workers import working
from benchmarks.figures import machine, show
from definitions.reader import Source
from resources.knowledge.text import split
from resources.store import knowledge as stored
from resources.store import locks
from tests.support.postgres import PostgresServer

XQUAD = Path(__file__).parents[2] / "shared" / "data" / "xquad"
PASSAGES_PER_DOCUMENT = 100
DIMENSIONS = 384
SEARCHES = 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["recall", "speed"])
    parser.add_argument("--postgres", action="store_true", help="Use the PostgreSQL that is on PATH.")
    parser.add_argument(
        "--model", help="For recall: an embedding model, such as onnx:Xenova/all-MiniLM-L6-v2."
    )
    parser.add_argument("--languages", nargs="+", default=["en", "zh"])
    parser.add_argument("--passages", type=int, default=100_000)
    parser.add_argument(
        "--vectors", action="store_true", help="For speed: give each passage a random vector."
    )
    options = parser.parse_args()
    print(machine())
    with open_home(options.postgres) as app:
        if options.what == "speed":
            show(f"{options.passages:,} passages", measure_speed(app, options.passages, options.vectors))
            return
        with working(app, None):
            for language in options.languages:
                show(f"XQuAD, {language}", asyncio.run(measure_recall(app, language, options.model)))


@contextmanager
def open_home(on_postgres: bool) -> Iterator[AppContext]:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        server = on_postgres and stack.enter_context(PostgresServer(shared_buffers="512MB"))
        database = stack.enter_context(server.database()) if server else {}
        yield stack.enter_context(open_app(Settings(home=Path(folder), **database)))


def read_paragraphs(language: str) -> list[dict]:
    articles = json.loads((XQUAD / f"xquad.{language}.json").read_text())["data"]
    return [paragraph for article in articles for paragraph in article["paragraphs"]]


async def measure_recall(app: AppContext, language: str, model: str | None) -> dict[str, str]:
    """Add each paragraph as a document, named by its number so that the name gives nothing away."""
    key, paragraphs = app.operator(), read_paragraphs(language)
    if model:
        put_library_entry(app, key, "model", "embedding", Source.of({"model": model}))
    settings = knowledge.KnowledgeSettings(language=language, embedding_model=model and "embedding")
    knowledge.put_base(app, key, language, settings)
    for number, paragraph in enumerate(paragraphs):
        file = await engine.store_text(app, key.organisation_id, f"p{number}", paragraph["context"])
        knowledge.add_document(app, key, language, f"p{number}", file)
    for number in range(len(paragraphs)):
        await knowledge.wait_until_indexed(app, key, language, f"p{number}", 600)
    first, in_five, has_answer = [], [], []
    for number, paragraph in enumerate(paragraphs):
        for asked in paragraph["qas"]:
            found = await knowledge.search(app, key, language, asked["question"], 5)
            own = [each for each in found if each.document == f"p{number}"]
            first.append(bool(own) and own[0] is found[0])
            in_five.append(bool(own))
            has_answer.append(any(asked["answers"][0]["text"] in each.text for each in own))
    shares = {"recall at 1": first, "recall at 5": in_five, "at 5, with the answer's text": has_answer}
    return {name: f"{sum(hits) / len(hits):.3f} of {len(hits):,}" for name, hits in shares.items()}


def measure_speed(app: AppContext, count: int, with_vectors: bool) -> dict[str, str]:
    """Search with XQuAD's questions. The time to embed a query is the model's, and is left out."""
    key, paragraphs, vectors = app.operator(), read_paragraphs("en"), np.random.default_rng(0)
    put_library_entry(app, key, "model", "random", Source.of({"model": "onnx:random"}))
    knowledge.put_base(
        app, key, "large", knowledge.KnowledgeSettings(embedding_model="random" if with_vectors else None)
    )
    with app.store.read() as db:
        base = stored.read_base(db, key.organisation_id, "large")

    def vector() -> bytes:
        drawn = vectors.standard_normal(DIMENSIONS, np.float32)
        return (drawn / np.linalg.norm(drawn)).tobytes()

    words, chance = " ".join(each["context"] for each in paragraphs).split(), random.Random(0)

    def add(name: str) -> None:
        """Store passages of 130 words, drawn as often as XQuAD uses them, without a run."""
        texts = (" ".join(chance.choices(words, k=130))[:1_000] for _ in range(PASSAGES_PER_DOCUMENT))
        passages = split(name, [Page(text=text) for text in texts], "en")
        file = File(file=name, name=name, content_type="text/plain", size=0)

        def write(db: stored.Connection) -> None:
            stored.want_document(db, base, name, file, engine.embedding_model_of(app, base), "", 0)
            document = stored.find_document(db, base, name)
            stored.add_passages(db, document, passages, None)
            if with_vectors:
                stored.set_vectors(db, document.wanted, {at: vector() for at in range(len(passages))})
                while stored.index_vectors(db, base, document):
                    pass
            stored.make_live(db, base, document, 0)

        app.store.write(write, locks.knowledge(key.organisation_id, base.name))

    def search(question: str) -> float:
        query_vector, began = vector() if with_vectors else None, time.perf_counter()
        assert len(engine.search(app, base, question, query_vector, 5)) == 5
        return (time.perf_counter() - began) * 1_000

    for number in range(count // PASSAGES_PER_DOCUMENT):
        add(f"d{number}")
    questions = chance.sample([asked["question"] for each in paragraphs for asked in each["qas"]], SEARCHES)
    before = psutil.Process().memory_info().rss
    first = search(questions[0])
    cpu_before = time.process_time()
    times = [search(question) for question in questions]
    cpu_ms = (time.process_time() - cpu_before) * 1_000 / SEARCHES
    grown = psutil.Process().memory_info().rss - before
    add("new")
    return {
        "search": f"median {median(times):.1f} ms, 95th percentile {quantiles(times, n=20)[-1]:.1f} ms",
        "CPU of a search, outside PostgreSQL": f"{cpu_ms:.1f} ms",
        "first search of a process": f"{first:,.0f} ms",
        "first search after adding a document": f"{search(questions[0]):.0f} ms",
        "memory": f"{app.indexes.size_bytes / 2**20:.0f} MB of arrays, RSS grew by {grown / 2**20:.0f} MB",
    }


if __name__ == "__main__":
    main()
