"""Time a warm chain of transforms through REST."""

import argparse
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median, quantiles

import psutil

from benchmarks.figures import machine, show
from tests.durability.dagster_record import dagster_statuses
from tests.durability.disk import is_at_rest
from tests.support.building import chain, transform
from tests.support.server import Server
from tests.support.waiting import until

WARM_UP_RUNS = 5
PAUSE_SECONDS = 0.2


@dataclass(frozen=True)
class Series:
    wall_seconds: list[float]
    cpu_seconds: float
    """The server's, in all its threads, until Dagster had every run as finished."""
    catch_up_seconds: float
    """How long that took after the last reply."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=40, help="transforms in the chain")
    parser.add_argument("--runs", type=int, default=50, help="runs in each series")
    options = parser.parse_args()
    if options.steps < 1 or options.runs < 2:
        parser.error("at least 1 step and 2 runs are needed")
    print(f"A chain of {options.steps} transforms, {options.runs} runs each way, on {machine()}")
    print("Figures per step divide by the transforms alone, so they carry the trigger and the output.")

    add_one = {"n": {"$json": "{{ input.n | plus: 1 }}"}}
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        server.publish(chain(*(transform(f"add{n}", add_one) for n in range(options.steps))), "chain")
        _measure(server, options.steps, WARM_UP_RUNS, pausing=True)
        for title, pausing in (("Each run on an idle server", True), ("Back to back", False)):
            _report(title, _measure(server, options.steps, options.runs, pausing=pausing), options.steps)


def _measure(server: Server, steps: int, runs: int, *, pausing: bool) -> Series:
    home, process = server.command.home, psutil.Process(server.process.pid)
    cpu_before, wall_seconds, run_ids = _cpu_seconds(process), [], []
    for number in range(runs):
        if pausing:
            until(lambda: is_at_rest(home))
            time.sleep(PAUSE_SECONDS)
        began = time.perf_counter()
        reply = server.http.post("/api/workflows/chain/runs?wait=60", json={"input": {"n": number}})
        replied = time.perf_counter()
        wall_seconds.append(replied - began)
        run = reply.raise_for_status().json()
        if run["output"] != {"n": number + steps} or len(run["steps"]) != steps + 2:
            raise SystemExit(f"Run {run['id']} reads {run['status']}, with the output {run['output']}.")
        run_ids.append(run["id"])
    until(lambda: is_at_rest(home), 600)
    series = Series(wall_seconds, _cpu_seconds(process) - cpu_before, time.perf_counter() - replied)
    statuses = dagster_statuses(home)
    if unfinished := [run_id for run_id in run_ids if statuses.get(run_id) != "SUCCESS"]:
        raise SystemExit(f"Dagster does not have these runs as finished: {unfinished}")
    return series


def _cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return float(times.user + times.system)


def _report(title: str, series: Series, steps: int) -> None:
    wall_ms = [seconds * 1000 for seconds in series.wall_seconds]
    first, *_, ninth = quantiles(wall_ms, n=10, method="inclusive")
    show(
        title,
        {
            "from request to reply, median": f"{median(wall_ms):.1f} ms",
            "10th to 90th percentile": f"{first:.1f} to {ninth:.1f} ms",
            "fastest to slowest": f"{min(wall_ms):.1f} to {max(wall_ms):.1f} ms",
            "wall time per step": f"{median(wall_ms) / steps:.2f} ms",
            "server CPU per step, with Dagster's copy": (
                f"{series.cpu_seconds * 1000 / len(wall_ms) / steps:.2f} ms"
            ),
            "from the last reply until Dagster had it all": f"{series.catch_up_seconds * 1000:.0f} ms",
        },
    )


if __name__ == "__main__":
    main()
