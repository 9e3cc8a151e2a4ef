"""Read 10,000 and 100,000 rows under the default limits, while small runs go on beside."""

import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from benchmarks.figures import machine
from benchmarks.limits import small_runs
from benchmarks.measuring import Meter
from resources.formats.writing import encode_file
from tests.support.building import chain, node, output
from tests.support.server import Server

SIZES = (10_000, 100_000)
MAX_RATIO = 12
SAMPLES = 3
TYPES = {"id": "integer", "revenue": "number", "signed_up": "date"}
FLOW = chain(node("read", "read_file", types=TYPES, **{"as": "rows"}), output(value="{{ input | size }}"))


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """How far the first read raised the peaks of the server and of its converting process, together."""
    slowest_small_run_seconds: float


def _leads(count: int) -> list[dict[str, object]]:
    return [
        {
            "id": number,
            "name": f"Zoë Müller {number}",
            "email": f"lead{number}@example.com",
            "company": f"Company {number % 5_000}",
            "zip": f"{number % 99_999:05}",
            "region": ("North", "South", "East", "West")[number % 4],
            "revenue": number * 1.25,
            "signed_up": f"2027-{number % 12 + 1:02}-{number % 28 + 1:02}",
        }
        for number in range(count)
    ]


def _measure(name: str, count: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        server.run(chain(), name="small")
        server.publish(FLOW)

        def read(file: object, expected: int) -> float:
            Meter(server.process.pid).settle()
            began = time.perf_counter()
            run = server.client.wait(server.client.start("flow", file).id, 300)
            if str(run.output) != str(expected):
                raise SystemExit(f"Reading {name} gave {run.output!r:.100} {run.error}")
            return time.perf_counter() - began

        def peak_megabytes() -> float:
            family = [psutil.Process(server.process.pid), *psutil.Process(server.process.pid).children()]
            return sum(Meter(process.pid).peak_megabytes() or 0 for process in family)

        tiny, file = (server.client.upload(encode_file(name, _leads(size))[0], name) for size in (2, count))
        read(tiny, 2)
        before = peak_megabytes()
        seconds = [read(file, count)]
        megabytes = peak_megabytes() - before
        seconds += [read(file, count) for _ in range(SAMPLES - 1)]
        with small_runs(server) as waits:
            server.client.wait(server.client.start("flow", file).id, 300)
        return Cost(median(seconds), megabytes, max(waits))


def main() -> None:
    print(f"On {machine()}\n")
    print("| file | rows | seconds | added memory, MB | slowest small run, seconds |")
    print("| --- | --- | --- | --- | --- |")
    ratios = []
    for name in ("leads.csv", "leads.xlsx"):
        small, large = costs = [_measure(name, count) for count in SIZES]
        for count, (seconds, megabytes, slowest) in zip(SIZES, costs, strict=True):
            print(f"| {name} | {count:,} | {seconds:.2f} | {megabytes:.0f} | {slowest:.2f} |")
        ratios += [large.seconds / small.seconds, large.megabytes / small.megabytes]
        print(f"| | ratio | {ratios[-2]:.1f} | {ratios[-1]:.1f} | |", flush=True)
    if max(ratios) >= MAX_RATIO:
        raise SystemExit(f"Ten times the rows cost over {MAX_RATIO} times as much.")


if __name__ == "__main__":
    main()
