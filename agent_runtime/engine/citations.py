"""The numbers by which a model cites passages, and the passages behind them.

A run and its children share one series of numbers, so `[3]` means one passage whichever search found it. The
passage's text is stored with the run, so a citation outlasts any change to its document.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator

from agent_nodes.knowledge import CITATION, Found, Passage, cited
from agent_nodes.values import Json
from resources.store import knowledge
from resources.store.call_kinds import CallKind
from resources.store.database import Connection
from resources.store.records import CallRecord, RunRecord
from resources.store.runs import read_ancestry, read_calls, read_run

QUOTED_CHARACTERS = 40
"""A marker is a model's own if this much of the text before it is too. The rest may have been edited."""


def number_passages(db: Connection, run_id: str, found: Iterable[Found]) -> list[Passage]:
    """Give each passage its number. One that the run has found before keeps the number that it had."""
    root = read_ancestry(db, run_id)[0]
    given = knowledge.read_citations(db, [run.id for run in _with_restarted(db, root)])
    numbers = {(each.document, each.page, each.text): each.number for each in given}
    last = max(numbers.values(), default=0)
    if root.started_via == "chat" and root.concurrency_key is not None:
        # The model sees its earlier answers. A number that it copies from one must not mean a new passage.
        last = max(last, knowledge.last_number_in_queue(db, root))
    passages = []
    for each in found:
        if (same := (each.document, each.page, each.text)) not in numbers:
            numbers[same] = last = last + 1
            knowledge.add_citation(db, root, last, each)
        passages.append(Passage(number=numbers[same], **each.model_dump()))
    return passages


def read_cited(db: Connection, run_id: str, text: str) -> list[Passage]:
    """Return the passages that a text from the run cites, of those that were sent to the model citing them.

    Otherwise a visitor could read what only another step was given, by having the reply repeat its number.
    """
    runs = _with_restarted(db, read_run(db, run_id))
    if not (found := cited(text, knowledge.read_citations(db, [run.id for run in runs]))):
        return []
    numbers = set[int]()
    for calls in _model_calls_by_step(db, runs):
        sent = "\n".join(part for call in calls for part in _sent_in(call))
        given = [each for each in found if each.text in sent or _as_in_json(each.text) in sent]
        outputs = [(call.result or {}).get("output") for call in calls]
        kept = " ".join(marker for marker, quote in _markers_in(outputs) if quote in text)
        numbers.update(each.number for each in cited(kept, given))
    return [each for each in found if each.number in numbers]


def _model_calls_by_step(db: Connection, runs: list[RunRecord]) -> Iterable[list[CallRecord]]:
    by_step = defaultdict[tuple[str, str, int | None], list[CallRecord]](list)
    # A restart goes on with the steps of the run before it, so the two count as one.
    unread = [(run.id, runs[0].id) for run in runs]
    while unread:
        run_id, owner = unread.pop()
        for call in read_calls(db, run_id):
            if call.kind == CallKind.MODEL:
                by_step[owner, call.node, call.item].append(call)
            elif call.kind == CallKind.CHILD and call.awaits and call.status == "succeeded":
                unread.append((call.awaits, call.awaits))
    return by_step.values()


def _markers_in(output: Json) -> Iterator[tuple[str, str]]:
    """Yield each marker that a model wrote, alone and with the words before it."""
    if isinstance(output, str):
        for marker in CITATION.finditer(output):
            yield marker[0], output[max(0, marker.start() - QUOTED_CHARACTERS) : marker.end()].lstrip()
    elif isinstance(output, dict | list):
        for part in output.values() if isinstance(output, dict) else output:
            yield from _markers_in(part)


def _with_restarted(db: Connection, run: RunRecord) -> list[RunRecord]:
    """A restart reuses steps, and so the numbers in their results."""
    runs = [run]
    while earlier := runs[-1].restart_of:
        runs.append(read_run(db, earlier))
    return runs


def _sent_in(call: CallRecord) -> Iterator[str]:
    if call.request:
        cut_at = ((call.result or {}).get("message") or {}).get("results_cut_at")
        yield call.request["instructions"] or ""
        for message in call.request["messages"]:
            yield message.get("text", "")[: cut_at if message.get("answers") else None]


def _as_in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
