"""The callers of a crash trial. Each keeps one run of its kind open, and asks again until it is answered."""

import random
import threading
import time
from collections import Counter
from itertools import count

from dagwright import Client
from dagwright.client import ApiError
from tests.durability.crashing.load import KINDS
from tests.support.server import KEY

ASK_AGAIN_SECONDS = 0.1
MOST_THINKING_SECONDS = 0.3


class Users:
    def __init__(self, url, seed):
        self.started = {}
        """The id of each acknowledged run, by name."""
        self.ended = {}
        self.answers = {}
        """The comment of each acknowledged answer, by question."""
        self.unacknowledged = Counter()
        """The starts and answers that were sent again, since no server had replied."""
        self.problems = []
        self._url = url
        self._seed = seed
        self._finishing = threading.Event()
        self._leaving = threading.Event()
        self._threads = [threading.Thread(target=self._use, args=[kind], daemon=True) for kind in KINDS]

    def begin(self):
        for thread in self._threads:
            thread.start()

    def finish(self, seconds):
        """Start no more runs, and see the open ones to their end."""
        self._finishing.set()
        give_up_at = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(max(give_up_at - time.monotonic(), 0))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._finishing.set()
        self._leaving.set()

    def _use(self, kind):
        with Client(self._url, KEY) as client:
            for number in count():
                if self._finishing.is_set():
                    return
                name = f"{kind}-{number}"
                try:
                    self._see_through(client, kind, name)
                except Exception as error:
                    self.problems.append(f"The caller of {name} met {error!r}.")
                    return

    def _see_through(self, client, kind, name):
        chance = random.Random(f"{self._seed} {name}")
        run, was_repeated = self._insist(client.start, kind, name, idempotency_key=name)
        self.started[name] = run.id
        self.unacknowledged["starts"] += was_repeated
        while not (run := self._insist(client.wait, run.id, 5)[0]).has_ended:
            for decision in self._insist(client.decisions, run.id)[0]:
                time.sleep(chance.uniform(0, MOST_THINKING_SECONDS))
                if KINDS[kind].status == "cancelled":
                    self._insist(client.cancel, run.id)
                else:
                    self._answer(client, decision, f"{chance.getrandbits(32):x}")
        self.ended[name] = run
        # Or the quickest kinds would take the whole server, and crowd the others out.
        time.sleep(chance.uniform(0, MOST_THINKING_SECONDS * 2))

    def _answer(self, client, decision, comment):
        if decision.question in self.answers:
            self.problems.append(f"{decision.question} was asked again after its answer was acknowledged.")
        tries = 0

        def answer():
            nonlocal tries
            tries += 1
            try:
                client.answer(decision.id, "approve", comment=comment)
            except ApiError as error:
                # An earlier try got through, and the kill took only its reply.
                if error.code != "already_decided" or tries == 1:
                    raise

        self.unacknowledged["answers"] += self._insist(answer)[1]
        self.answers[decision.question] = comment

    def _insist(self, request, *arguments, **options):
        """Return the reply, and whether the request had to be repeated."""
        was_repeated = False
        while True:
            try:
                return request(*arguments, **options), was_repeated
            except ApiError as error:
                if error.status is not None or self._leaving.wait(ASK_AGAIN_SECONDS):
                    raise
                was_repeated = True
