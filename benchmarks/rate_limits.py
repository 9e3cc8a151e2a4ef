"""Measure how a server's work grows with the number of calls that wait for one rate limit."""

import argparse
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.figures import machine, show
from tests.support.building import call, chain, each, node
from tests.support.remote import Remote
from tests.support.server import Server


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, nargs="+", default=[50, 500], help="all of them wait at once")
    parser.add_argument("--requests", type=int, default=5)
    parser.add_argument("--per-seconds", type=float, default=0.2)
    options = parser.parse_args()
    rate_limit = {"requests": options.requests, "per_seconds": options.per_seconds}
    print(f"{options.requests} requests per {options.per_seconds:g} s, on {machine()}")

    with tempfile.TemporaryDirectory() as folder, Remote() as remote, Server(Path(folder), remote) as server:
        tools = {"limited": {"kind": "http", "url": f"{remote.url}/item", "rate_limit": rate_limit}}
        process = psutil.Process(server.process.pid)
        for number, count in enumerate([options.requests, *options.calls]):
            wide = node("all", "map", items="$.input", each=each(call("one", "limited")), concurrency=count)
            server.publish(chain(wide, tools=tools))
            began, cpu_before = time.monotonic(), sum(process.cpu_times()[:2])
            run = server.client.wait(server.client.start("flow", list(range(count))).id)
            seconds, cpu_seconds = time.monotonic() - began, sum(process.cpu_times()[:2]) - cpu_before
            assert run.status == "succeeded", run.error
            # The first run only makes the server load what it needs.
            if number:
                least = (count - 1) // options.requests * options.per_seconds
                figures = {
                    "time": f"{seconds:.1f} s, of which the limit requires {least:.1f} s",
                    "server CPU per call": f"{cpu_seconds * 1000 / count:.1f} ms",
                }
                show(f"A map of {count:,} calls", figures)


if __name__ == "__main__":
    main()
