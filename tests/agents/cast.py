"""Agents that the stand-in model tells apart, because each one's instructions are its name."""

import re
import threading
from collections import Counter

from tests.support.waiting import until


def agents(*names, **with_fields):
    return {name: {"instructions": name, **with_fields.get(name, {})} for name in (*names, *with_fields)}


def speaker(request):
    return re.match(r"[\w-]+", request["messages"][0]["content"])[0]


def last_message(request):
    return request["messages"][-1]["content"]


def play(remote, **lines):
    """Give each agent its replies in order, of which the last repeats. A function is given the request.

    A reply's place is read from the request, so a turn that is asked for twice gets the same one.
    """

    def reply(request):
        own = lines[speaker(request)]
        taken = sum(message["role"] == "assistant" for message in request["messages"])
        line = own[min(taken, len(own) - 1)]
        return line(request) if callable(line) else line

    remote.model = reply


def heard(remote, name):
    return [request for request in remote.turns if speaker(request) == name]


def turns_taken(remote):
    return Counter(map(speaker, remote.turns))


def journaled(run):
    """Return whose turns the journal holds, in order."""
    return [call.request["agent"] for call in run.calls() if call.kind == "model"]


class Held:
    """A reply that is kept back while the worker is stopped."""

    def __init__(self, line):
        self._line = line
        self._asked, self._released = threading.Event(), threading.Event()

    def __call__(self, request):
        self._asked.set()
        self._released.wait(60)
        return self._line

    def restart_worker(self, home):
        until(self._asked.is_set)
        home.stop_worker()
        self._released.set()
        home.start_worker()
