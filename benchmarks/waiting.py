"""Measure what a server holds, and how quickly it starts, with many runs waiting and with none."""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import psutil

from benchmarks.figures import machine, show
from tests.durability.dagster_record import dagster_statuses
from tests.durability.disk import is_at_rest, rows
from tests.support.building import chain, decision, node, output
from tests.support.server import Server
from tests.support.waiting import until

WORKFLOWS = {
    "decision": chain(decision("review", question="Accept {{ input }}?"), output(value="$.run.input")),
    "timer": chain(node("day", "wait", seconds=86_400)),
}
CALLERS = 4
RESTARTS = 3
LOOKS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000, help="half wait for a decision, half for a timer")
    parser.add_argument("--idle-seconds", type=float, default=15, help="quiet time before each reading")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    print(f"{options.runs:,} waiting runs, on {machine()}")

    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        for name, definition in WORKFLOWS.items():
            server.publish(definition, name)
        _warm_up(server)
        show("None waiting, on a server that has ended a few runs", _held(server, options.idle_seconds))
        show("None waiting, after a restart", _restart(server) | _held(server, options.idle_seconds))

        _warm_up(server)
        run_ids = _start_runs(server, options.runs)
        show("All waiting, on the server that started them", _held(server, options.idle_seconds))
        show("All waiting, after a restart", _restart(server) | _held(server, options.idle_seconds))
        _check(server, run_ids)


def _warm_up(server: Server) -> None:
    """Have the server load all that such runs need, so that this is not put down to their number."""
    for name in WORKFLOWS:
        run = server.client.start(name)
        until(lambda: is_at_rest(server.command.home))
        server.client.cancel(run.id)
    until(lambda: is_at_rest(server.command.home))


def _start_runs(server: Server, count: int) -> list[str]:
    names, process = list(WORKFLOWS), psutil.Process(server.process.pid)
    began, cpu_before = time.monotonic(), sum(process.cpu_times()[:2])

    def start(number: int) -> str:
        if number and number % 500 == 0:
            print(f"{number:,} started after {time.monotonic() - began:.0f} s", file=sys.stderr)
        return server.client.start(names[number % len(names)], number).id

    with ThreadPoolExecutor(CALLERS) as pool:
        run_ids = list(pool.map(start, range(count)))
    acknowledged = time.monotonic()
    until(lambda: time.sleep(0.25) or is_at_rest(server.command.home), 60 + count)
    show(
        f"Starting them through REST, from {CALLERS} callers",
        {
            "until all were acknowledged": f"{acknowledged - began:.1f} s",
            "until all waited, also in Dagster": f"{time.monotonic() - began:.1f} s",
            "server CPU per run": f"{(sum(process.cpu_times()[:2]) - cpu_before) * 1000 / count:.1f} ms",
        },
    )
    return run_ids


def _held(server: Server, idle_seconds: float) -> dict[str, str]:
    process = psutil.Process(server.process.pid)
    time.sleep(idle_seconds)
    began, cpu_before, threads = time.monotonic(), sum(process.cpu_times()[:2]), []
    for _ in range(LOOKS):
        threads.append(process.num_threads())
        time.sleep(0.2)
    return {
        "threads": f"{median(threads):.0f}",
        "child processes": str(len(process.children(recursive=True))),
        "resident memory": f"{process.memory_info().rss / 1e6:.0f} MB",
        "CPU while idle": f"{(sum(process.cpu_times()[:2]) - cpu_before) / (time.monotonic() - began):.1%}",
    }


def _restart(server: Server) -> dict[str, str]:
    seconds = []
    for _ in range(RESTARTS):
        server.kill()
        began = time.monotonic()
        server.start()
        seconds.append(time.monotonic() - began)
    spread = f"{min(seconds):.2f} to {max(seconds):.2f} s in {RESTARTS} starts"
    return {"time until the API answers": f"{median(seconds):.2f} s ({spread})"}


def _check(server: Server, run_ids: list[str]) -> None:
    home = server.command.home
    waiting = {id for (id,) in rows(home, "SELECT id FROM runs WHERE status = 'waiting'")}
    open_in_dagster = {id for id, status in dagster_statuses(home).items() if status == "STARTED"}
    if not waiting == open_in_dagster == set(run_ids):
        raise SystemExit(f"{len(waiting)} runs are waiting, and Dagster has {len(open_in_dagster)} as open.")
    server.client.answer(server.client.decisions(run_ids[0])[0].id, "approve")
    if (run := server.client.wait(run_ids[0])).status != "succeeded" or run.output != 0:
        raise SystemExit(f"The first run was answered, and reads {run.status} with the output {run.output}.")
    print(f"\nAll {len(run_ids):,} were still waiting, also in Dagster, and the first ended when answered.")


if __name__ == "__main__":
    main()
