"""Measure what a code step costs beside a transform, and what runaway code does to other runs."""

import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from benchmarks.figures import machine, show
from benchmarks.measuring import cpu_seconds
from tests.durability.disk import is_at_rest
from tests.support.building import chain, node, transform
from tests.support.server import Server
from tests.support.waiting import until

STEPS = 100
SAMPLES = 5
MOST_EXTRA_MILLISECONDS = 5

ADD_ONE = "def main(input): return {'n': input['n'] + 1}"
RUNAWAYS = {
    "an endless loop": "while True: pass",
    "endless printing": "while True: print('x' * 100_000)",
    "a growing list": "kept = []\n  while True: kept.append(str(len(kept)) * 100_000)",
    "one huge string": "return 'x' * 10**11",
}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        print(machine())
        extra_milliseconds = _compare_steps(server)
        _run_beside_runaways(server)
    if extra_milliseconds > MOST_EXTRA_MILLISECONDS:
        raise SystemExit(f"A code step may add at most {MOST_EXTRA_MILLISECONDS} ms.")


def _compare_steps(server: Server) -> float:
    plus_one = {"n": {"$json": "{{ input.n | plus: 1 }}"}}
    server.publish(chain(*(transform(f"n{n}", plus_one) for n in range(STEPS))), "transform")
    server.publish(chain(*(node(f"n{n}", "code", code=ADD_ONE) for n in range(STEPS))), "code")
    walls: dict[str, list[float]] = {"transform": [], "code": []}
    cpus: dict[str, list[float]] = {"transform": [], "code": []}
    for _ in range(SAMPLES + 1):
        for name in walls:
            cpu_before = _cpu_milliseconds_at_rest(server)
            walls[name].append(_time_run(server, name, STEPS) / STEPS)
            cpus[name].append((_cpu_milliseconds_at_rest(server) - cpu_before) / STEPS)
    # The first run of each warms the server up.
    wall, cpu = ({name: median(each[1:]) for name, each in kind.items()} for kind in (walls, cpus))
    for kind in (wall, cpu):
        kind["code adds"] = kind["code"] - kind["transform"]
    figures = {name: f"{wall[name]:.2f} ms, and {cpu[name]:.2f} ms of CPU" for name in wall}
    show(f"One step, in a chain of {STEPS}", figures)
    return wall["code adds"]


def _cpu_milliseconds_at_rest(server: Server) -> float:
    """Return the CPU time of the server and its sandboxes, once Dagster has caught up."""
    until(lambda: is_at_rest(server.command.home), 300)
    process = psutil.Process(server.process.pid)
    return 1_000 * sum(cpu_seconds(each.pid) for each in [process, *process.children()])


def _run_beside_runaways(server: Server) -> None:
    server.publish(chain(node("add", "code", code=ADD_ONE)), "small")
    figures = {}
    for title, body in RUNAWAYS.items():
        server.publish(chain(node("work", "code", code=f"def main(input):\n  {body}")), "runaway")
        until(lambda: is_at_rest(server.command.home), 300)
        run_id, began, beside = server.client.start("runaway").id, time.perf_counter(), []
        while True:
            beside.append(_time_run(server, "small", 1))
            if error := server.http.get(f"/api/runs/{run_id}").json()["error"]:
                break
            time.sleep(0.05)
        figures[title] = (
            f"{error['code']} after {time.perf_counter() - began:.1f} s;"
            f" small runs beside it took {median(beside):.0f} ms, at most {max(beside):.0f}"
        )
    show("Runaway code", figures)


def _time_run(server: Server, name: str, expected: int) -> float:
    """Return the milliseconds from the request to the output."""
    began = time.perf_counter()
    ended = server.http.post(
        f"/api/workflows/{name}/runs?wait=60", json={"input": {"n": 0}}, timeout=90
    ).json()
    if ended["output"] != {"n": expected}:
        raise SystemExit(f"{name} gave {ended['error'] or ended['output']}")
    return 1_000 * (time.perf_counter() - began)


if __name__ == "__main__":
    main()
