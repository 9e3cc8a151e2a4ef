"""Real PostgreSQL, Redis, servers and workers. No process shares a folder with another."""

import re
import shutil
import subprocess
from contextlib import ExitStack, suppress

import pytest
import redis

from tests.durability.disk import URL_FILE, rows
from tests.support.postgres import PASSWORD, PostgresServer
from tests.support.remote import Remote
from tests.support.server import Command, Server, free_port, kill_group
from tests.support.waiting import until

LEASE_SECONDS = 5
WORKERS = 3


class RedisServer:
    def __init__(self, folder):
        if not shutil.which("redis-server"):
            pytest.skip("redis-server is not on PATH")
        self._folder, self._port = folder, free_port()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self._port}/0"
        self.client = redis.Redis.from_url(self.url)

    def start(self, *more):
        options = ["--bind", "127.0.0.1", "--port", str(self._port), "--save", "", "--requirepass", PASSWORD]
        options += map(str, more)
        self._process = subprocess.Popen(
            ["redis-server", *options], cwd=self._folder, stdout=subprocess.DEVNULL
        )
        until(self._is_up)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def waiting_consumers(self):
        return sum(each["cmd"] == "brpop" for each in self.client.client_list())

    def tasks_sent(self):
        return self.client.info("commandstats").get("cmdstat_lpush", {}).get("calls", 0)

    def _is_up(self):
        with suppress(redis.ConnectionError):
            return self.client.ping()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class Worker:
    def __init__(self, folder, remote, *arguments, **settings):
        self.log = folder / "worker.log"
        self.process = Command(folder, remote, **settings).start("worker", *arguments, log=self.log)

    @property
    def name(self):
        """Wait until the worker has started, and return its name."""

        def said():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"Worker (\w+) is working", self.log.read_text())

        return until(said, 120)[1]

    def kill(self):
        kill_group(self.process)


class Cluster(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self.home = folder / "home"
        """For reading the database from outside. It is no process's home."""
        self.workers = []

    def start(self):
        self.redis = self.enter_context(RedisServer(self._folder))
        self.postgres = self.enter_context(PostgresServer())
        self.remote = self.enter_context(Remote())
        # They all start at once on an empty database, and so race to make its tables.
        database = self.enter_context(self.postgres.database(empty=True))
        (self._folder / URL_FILE).write_text(database["database_url"])
        self._settings = database | {"broker_url": self.redis.url, "lease_seconds": LEASE_SECONDS}
        self.servers = [
            self.push(Server(self._new_folder(), self.remote, **self._settings)) for _ in range(2)
        ]
        for server in self.servers:
            server.start_without_waiting()
        self.worker_port = free_port()
        self.add_worker("--port", self.worker_port)
        for _ in range(WORKERS - 1):
            self.add_worker()
        for server in self.servers:
            until(server.is_up, 120)

    def add_worker(self, *arguments):
        self.workers.append(Worker(self._new_folder(), self.remote, *arguments, **self._settings))
        self.callback(self.workers[-1].kill)

    def await_workers(self):
        names = {worker.name for worker in self.workers}
        until(lambda: {name for (name,) in self.rows("SELECT name FROM heartbeats")} >= names)

    def holders(self, run_ids):
        held = dict(self.rows("SELECT id, lease_holder FROM runs WHERE lease_holder IS NOT NULL"))
        return {run_id: held.get(run_id) for run_id in run_ids}

    def rows(self, query, *arguments):
        return rows(self.home, query, *arguments)

    def logs(self):
        return "".join(file.read_text() for file in self._folder.glob("*/*.log"))

    def _new_folder(self):
        folder = self._folder / f"machine-{len(list(self._folder.glob('machine-*')))}"
        folder.mkdir()
        return folder
