"""Follows docs/tutorial.md: writes its files, runs its commands, and looks for the text that it shows."""

import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from dagwright.terminal import WAITING
from tests.extending.manual import blocks, named_file
from tests.support.server import Server
from tests.support.waiting import until

PROMPT = "(debug) "
OLLAMA = "http://127.0.0.1:11434"
PLACEHOLDERS = {"WEBHOOK_URL": r"http://\S+/api/hooks/\S+", "DECISION_ID": r"(?m)^[0-9a-f]{8}(?= +reply)"}


class Reader(ExitStack):
    """Does as the page says, but with the stand-in for a model and a free port for the server."""

    def __init__(self, call, monkeypatch, folder, remote):
        super().__init__()
        self._call, self._monkeypatch, self._remote = call, monkeypatch, remote
        self.server = Server(folder, remote)
        self._printed = ""

    def enter(self, line, typed):
        for name, pattern in PLACEHOLDERS.items():
            if name in line:
                line = line.replace(name, re.search(pattern, self._printed)[0])
        self._printed = self._obey(shlex.split(line.replace(OLLAMA, self._remote.url)), typed) or ""
        return self._printed

    def _obey(self, words, typed):
        match words:
            case ["cd", folder]:
                self._monkeypatch.chdir(folder)
            case ["export", *settings]:
                for setting in settings:
                    self._monkeypatch.setenv(*setting.split("=", 1))
            case ["dagwright", "serve"]:
                self.enter_context(self.server)
            case ["curl", *_]:
                printed = subprocess.run(words, capture_output=True, text=True, check=True).stdout
                until(lambda: self.server.client.decisions(), 90)
                return printed
            case ["dagwright", *arguments]:
                done = self._call(*arguments, input=typed)
                if arguments[0] == "run" and done.exit_code == WAITING:
                    # Only a terminal is asked. Anything else is told the command that answers.
                    done = self._call("decide", re.search(r"dagwright decide (\w+)", done.output)[1], "send")
                assert done.exit_code == 0, done.output
                return done.output
            case _:
                raise AssertionError(f"The test does not know {words}")
        return None


@pytest.mark.databases("sqlite")
def test_the_tutorial_works_as_written(call, monkeypatch, tmp_path, remote, tables):
    if not shutil.which("curl"):
        pytest.skip("curl is not on PATH")
    page = blocks("tutorial.md")

    with Reader(call, monkeypatch, tmp_path, remote) as reader:
        for (language, text), (next_language, next_text) in zip(page, [*page[1:], ("", "")], strict=True):
            if language == "yaml":
                name, content = named_file(text)
                Path(name).write_text(content)
            elif language == "sh":
                shown = next_text.splitlines() if next_language == "text" else []
                typed = [line.removeprefix(PROMPT) for line in shown if line.startswith(PROMPT)]
                answers = "\n".join([*typed, "send", "", ""])
                printed = "".join(reader.enter(line, answers) for line in text.splitlines())
                assert [line for line in shown if line not in printed] == [], printed
        runs = reader.server.http.get("/api/runs").json()["items"]
        [hooked] = [reader.server.client.wait(run["id"]) for run in runs if run["started_via"] == "webhook"]

    assert [run["status"] for run in runs if run["id"] != hooked.id] == ["succeeded"] * 3
    assert hooked.output == "Draft a short, kind reply to: Can I change my address?"
