"""Measure how long a Telegram message and an event take to start their run, and what idle sensors cost."""

import argparse
import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import psutil

from benchmarks.figures import machine
from tests.support.server import Server
from tests.support.telegram import Telegram
from tests.support.waiting import until
from tests.triggers.helpers import on, served_runs, served_triggers

IDLE_SECONDS = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=20, help="how many of each kind to send")
    parser.add_argument("--sensors", type=int, default=100, help="how many idle sensors to publish")
    parser.add_argument("--no-fast-path", action="store_true", help="leave the runs to Dagster's sensors")
    options = parser.parse_args()
    print(f"On {machine()}")

    with (
        tempfile.TemporaryDirectory() as folder,
        Telegram() as telegram,
        Server(Path(folder), trigger_fast_path=not options.no_fast_path) as server,
    ):
        server.http.put("/api/connections/bot", json=telegram.connection).raise_for_status()
        _publish(server, "telegram", [{"kind": "telegram", "connection": "bot"}])
        _publish(server, "event", [{"kind": "event", "event": "paid"}])
        _time_starts(server, "telegram", lambda: telegram.write(1001, "Hello"), options.messages)
        _time_starts(server, "event", lambda: server.client.post_event("paid"), options.messages)

        print(f"Idle with 2 sensors: {_idle_share(server):.1%} of a core")
        if options.sensors:
            _publish(server, "idle", [{"kind": "event", "event": f"e{n}"} for n in range(options.sensors)])
            # Each sensor ticks once when it is new.
            time.sleep(IDLE_SECONDS)
            print(f"Idle with {options.sensors:,} more: {_idle_share(server):.1%} of a core")


def _publish(server: Server, workflow: str, triggers: list[dict[str, str]]) -> None:
    server.publish(on(*triggers), workflow)
    until(lambda: {each["state"] for each in served_triggers(server, workflow)} == {"ok"}, 60)


def _time_starts(server: Server, workflow: str, send: Callable[[], object], count: int) -> None:
    """Time each occurrence from its sending until its run has begun to execute."""
    delays = []
    for _ in range(count):
        # So that the occurrences do not fall in step with a polling loop.
        time.sleep(random.uniform(0.1, 0.5))
        before, sent_at = _newest_run(server, workflow), time.time()
        send()
        until(lambda before=before: _newest_run(server, workflow) != before)
        delays.append(server.client.wait(_newest_run(server, workflow)).started_at.timestamp() - sent_at)
    print(f"{workflow}: median {median(delays) * 1000:,.0f} ms, slowest {max(delays) * 1000:,.0f} ms")


def _newest_run(server: Server, workflow: str) -> str:
    return next((run["id"] for run in served_runs(server, workflow)), "")


def _idle_share(server: Server) -> float:
    process = psutil.Process(server.process.pid)
    before = sum(process.cpu_times()[:2])
    time.sleep(IDLE_SECONDS)
    return float(sum(process.cpu_times()[:2]) - before) / IDLE_SECONDS


if __name__ == "__main__":
    main()
