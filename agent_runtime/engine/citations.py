"""The numbers by which a model cites passages, and the passages behind them.

A run and its children share one series of numbers, so `[3]` means one passage whichever search found it. The
passage's text is stored with the run, so a citation outlasts any change to its document.
"""

import json
from collections.abc import Iterable, Iterator

from agent_nodes.knowledge import Found, Passage
from resources.store import knowledge
from resources.store.call_kinds import CallKind
from resources.store.database import Connection
from resources.store.records import CallRecord, RunRecord
from resources.store.runs import read_ancestry, read_calls, read_run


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


def read_passages(db: Connection, run_id: str, node: str | None = None) -> list[Passage]:
    """Return the passages that were sent to a model in the run or its children, or only in the step `node`.

    What was found but never sent is left out. Otherwise a visitor could read it by asking for its number.
    """
    runs = _with_restarted(db, read_run(db, run_id))
    if not (found := knowledge.read_citations(db, [run.id for run in runs])):
        return []
    calls = [call for run in runs for call in read_calls(db, run.id, node)]
    if node is None:
        # The list grows as it is read, and so takes in the children's children too.
        for call in calls:
            if call.kind == CallKind.CHILD and call.awaits and call.status == "succeeded":
                calls += read_calls(db, call.awaits)
    sent = "\n".join(text for call in calls for text in _sent_in(call))
    return [each for each in found if each.text in sent or _as_in_json(each.text) in sent]


def _with_restarted(db: Connection, run: RunRecord) -> list[RunRecord]:
    """A restart reuses steps, and so the numbers in their results."""
    runs = [run]
    while earlier := runs[-1].restart_of:
        runs.append(read_run(db, earlier))
    return runs


def _sent_in(call: CallRecord) -> Iterator[str]:
    if call.kind == CallKind.MODEL and call.request:
        cut_at = ((call.result or {}).get("message") or {}).get("results_cut_at")
        yield call.request["instructions"] or ""
        for message in call.request["messages"]:
            yield message.get("text", "")[: cut_at if message.get("answers") else None]


def _as_in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
