import json
import os
import pty
import select
import subprocess
from contextlib import contextmanager

from tests.support.building import chain, decision
from tests.support.waiting import until

FORM = {
    "properties": {"reply": {"type": "string"}, "amount": {"type": "number"}, "urgent": {"type": "boolean"}}
}


class Terminal:
    def __init__(self, descriptor, process):
        self._descriptor = descriptor
        self._read_to = 0
        self.process = process
        self.shown = b""

    def reply(self, prompt, keys):
        until(lambda: prompt.encode() in self._read()[self._read_to :], 60)
        self._read_to = len(self.shown)
        os.write(self._descriptor, keys.encode())

    def finish(self):
        """Return the exit code and the run document."""
        until(lambda: self._read() and self.process.poll() is not None, 60)
        return self.process.returncode, json.load(self.process.stdout)

    def _read(self):
        while select.select([self._descriptor], [], [], 0)[0]:
            self.shown += os.read(self._descriptor, 65_536)
        return self.shown


@contextmanager
def running(dagwright, file):
    ours, theirs = pty.openpty()
    dagwright.env["TERM"] = "xterm"
    with dagwright.spawn(
        "run", file, "--json", stdin=theirs, stderr=theirs, stdout=subprocess.PIPE
    ) as process:
        try:
            yield Terminal(ours, process)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def test_a_person_edits_the_form_and_a_slip_loses_nothing(dagwright, write):
    question = "Send it? \x1b]0;title\x07"
    file = write(chain(decision("review", question=question, fields=FORM, values={"reply": "Draft"})))

    with running(dagwright, file) as terminal:
        terminal.reply("reply: Draft", "Dear Zoë\n")
        terminal.reply("amount: ", "twelve\n")
        terminal.reply("urgent (true, false): ", "\n")
        terminal.reply("type another: ", "\n")
        terminal.reply("amount: twelve", "12\n")
        terminal.reply("urgent", "true\n")
        terminal.reply("Outcome (approve, reject): ", "maybe\n")
        terminal.reply("Outcome", "A\n")
        terminal.reply("Comment", "Fine\n")
        code, run = terminal.finish()

    assert (code, run["output"]["outcome"], run["output"]["comment"]) == (0, "approve", "Fine")
    assert run["output"]["fields"] == {"reply": "Dear Zoë", "amount": 12, "urgent": True}
    assert b"\x1b]0;" not in terminal.shown


def test_ending_the_input_leaves_the_run_waiting(dagwright, write):
    with running(dagwright, write(chain(decision("review")))) as terminal:
        terminal.reply("Outcome", "\x04")
        code, run = terminal.finish()

    assert (code, run["status"]) == (3, "waiting")
