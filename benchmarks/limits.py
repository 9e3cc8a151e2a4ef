"""Try each limit just under it and far over it, while small runs go on beside."""

import argparse
import json
import resource
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from agent_nodes.limits import MEGABYTE
from agent_nodes.values import Json
from benchmarks.figures import machine
from benchmarks.measuring import Meter
from tests.support.building import chain, each, graph, node, output, transform
from tests.support.server import Server

MOST_MEMORY_BYTES = 4 * 2**30
MOST_SECONDS = 120
BETWEEN_RUNS_SECONDS = 0.05


@dataclass(frozen=True)
class Trial:
    title: str
    definition: Callable[[], Json] = chain
    """Bytes are sent as they are."""
    input: Callable[[], bytes] = lambda: b"null"
    refused_by: str | None = None
    children: dict[str, Json] = field(default_factory=dict)


def _text(megabytes: int) -> bytes:
    return b'"%s"' % (b"x" * megabytes * MEGABYTE)


def _records(megabytes: int) -> bytes:
    record = b'{"id":12345,"name":"Ada Lovelace","tags":["a","b"],"score":0.5}'
    return b"[%s]" % b",".join([record] * (megabytes * MEGABYTE // (len(record) + 1)))


def _nodes(count: int) -> Json:
    return chain(*(transform(f"n{number}") for number in range(count - 2)))


def _aliases(levels: int) -> bytes:
    """Each level is ten times the one before it."""
    lines = [f"  v{n}: &v{n} [{', '.join([f'*v{n - 1}'] * 10)}]" for n in range(1, levels + 1)]
    rest = [f"{name}: {json.dumps(part)}" for name, part in chain().items()]
    return "\n".join(["variables:", f"  v0: &v0 {'x' * 40}", *lines, *rest]).encode()


def _numbers(count: int) -> bytes:
    return json.dumps(list(range(count))).encode()


def _map() -> Json:
    items = node("all", "map", items="$.input", each=each(transform("one")), concurrency=20)
    return chain(items, output(value="done"))


def _descent(title: str, depth: int, refused_by: str | None = None) -> Trial:
    def calling(level: int) -> Json:
        return chain(node("child", "workflow", workflow=f"level{level - 1}")) if level else chain()

    children = {f"level{level}": calling(level) for level in range(depth)}
    return Trial(title, lambda: calling(depth), refused_by=refused_by, children=children)


def _loop(times: int, body: str = "") -> Json:
    return chain(transform("loop", f"{{% for n in (1..{times}) %}}{body}{{% endfor %}}"))


def _matching(length: int) -> Json:
    test = node("test", "condition", when=f"'{'a' * length}!' matches '^(a|aa)+(?<!b)$'")
    return graph([test, output()], ["start > test", "test > end ? false"])


SLOW = "{% assign x = input | upcase | downcase %}"
TRIALS = (
    Trial("definition, 4.9 MB", lambda: chain(variables={"a": "x" * int(4.9 * MEGABYTE)})),
    Trial("definition, 90 MB", lambda: _text(90), refused_by="DEFINITION_BYTES"),
    Trial("aliases, 4.4 MB expanded", lambda: _aliases(5)),
    Trial("aliases, 40 TB expanded", lambda: _aliases(12), refused_by="DEFINITION_BYTES"),
    Trial("2,000 nodes", lambda: _nodes(2_000)),
    Trial("40,000 nodes", lambda: _nodes(40_000), refused_by="NODES"),
    Trial("input, 31 MB of text", input=lambda: _text(31)),
    Trial("input, 31 MB of records", input=lambda: _records(31)),
    Trial("input, 90 MB of records", input=lambda: _records(90), refused_by="VALUE_BYTES"),
    Trial("output, 31 MB", lambda: chain(transform("a", ["$.input"] * 31)), lambda: _text(1)),
    Trial("output, 1 GB", lambda: chain(transform("a", ["$.input"] * 1024)), lambda: _text(1), "VALUE_BYTES"),
    Trial("input, 100 deep", input=lambda: b"[" * 100 + b"]" * 100),
    Trial("input, 1,000,000 deep", input=lambda: b"[" * 10**6 + b"]" * 10**6, refused_by="VALUE_DEPTH"),
    Trial("map of 10,000", _map, lambda: _numbers(10_000)),
    Trial("map of 500,000", _map, lambda: _numbers(500_000), "MAP_ITEMS"),
    _descent("children, 8 deep", 8),
    _descent("children, 30 deep", 30, "CHILD_DEPTH"),
    Trial("template, 1,000,000 iterations", lambda: _loop(10**6, "x")),
    Trial("template, 10^12 iterations", lambda: _loop(10**12), refused_by="TEMPLATE_ITERATIONS"),
    Trial("template, seconds of work", lambda: _loop(1_000, SLOW), lambda: _text(1)),
    Trial("template, minutes of work", lambda: _loop(10**6, SLOW), lambda: _text(1), "TEMPLATE_SECONDS"),
    Trial("matches, under a second", lambda: _matching(28)),
    Trial("matches, years", lambda: _matching(90), refused_by="MATCH_SECONDS"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="make only the trials whose title holds one of these")
    words = parser.parse_args().words or [""]
    print(f"On {machine()}\n")
    print("| trial | outcome | seconds | slowest small run, seconds |")
    print("| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (MOST_MEMORY_BYTES, MOST_MEMORY_BYTES))
        server.http.timeout = MOST_SECONDS
        server.run(chain(transform("a", "{{ input }}")), name="small")
        trials = [trial for trial in TRIALS if any(word in trial.title for word in words)]
        as_expected = [_measure(server, trial) for trial in trials]
        print(f"\nThe server held {Meter(server.process.pid).peak_megabytes():,.0f} MB at most. {machine()}")
    if not all(as_expected):
        raise SystemExit("A trial did not end as it should.")


def _measure(server: Server, trial: Trial) -> bool:
    for name, child in trial.children.items():
        server.publish(child, name)
    definition, body = trial.definition(), b'{"input": %s}' % trial.input()
    text = definition if isinstance(definition, bytes) else json.dumps(definition).encode()
    Meter(server.process.pid).settle()
    with small_runs(server) as waits:
        began = time.perf_counter()
        error = _error_of(server, text, body)
        seconds = time.perf_counter() - began
    setting = f"MAX_{trial.refused_by}"
    is_right = setting in (error or "") if trial.refused_by else error is None
    outcome = (f"`{setting}`" if trial.refused_by else "works") if is_right else f"WRONG: {error!s:.200}"
    print(f"| {trial.title} | {outcome} | {seconds:.2f} | {max(waits):.2f} |", flush=True)
    return is_right


def _error_of(server: Server, definition: bytes, body: bytes) -> str | None:
    reply = server.http.put("/api/workflows/trial", content=definition)
    if reply.is_success:
        reply = server.http.post(f"/api/workflows/trial/runs?wait={MOST_SECONDS}", content=body)
    # Parsing a large reply would hold up the small runs in this process.
    summary = reply.content[:2_000].decode(errors="replace").partition(',"usage":')[0]
    return None if '"status":"succeeded"' in summary else summary


@contextmanager
def small_runs(server: Server) -> Iterator[list[float]]:
    """Give the seconds that each took, from its request to its reply."""
    waits: list[float] = []
    is_over = threading.Event()

    def keep_running() -> None:
        while not (waits and is_over.wait(BETWEEN_RUNS_SECONDS)):
            began = time.perf_counter()
            server.http.post(f"/api/workflows/small/runs?wait={MOST_SECONDS}", json={}).raise_for_status()
            waits.append(time.perf_counter() - began)

    thread = threading.Thread(target=keep_running)
    thread.start()
    try:
        yield waits
    finally:
        is_over.set()
        thread.join()


if __name__ == "__main__":
    main()
