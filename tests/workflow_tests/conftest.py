import json
import os

import pytest

from dagwright.testing import load_tests


class Folder:
    """Where a user keeps workflows and their tests."""

    def __init__(self, path):
        self.path = path

    def write(self, name, content):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content, indent=1), "utf-8")
        return file

    def verdict(self, workflow, **case):
        self.write("flow.json", workflow)
        [test] = load_tests(self.write("flow.test.json", {"workflow": "flow.json", **case}))
        return test.run()

    def passes(self, workflow, **case):
        verdict = self.verdict(workflow, **case)
        assert verdict.passed, str(verdict.difference)
        return verdict.run

    def difference(self, workflow, **case):
        difference = self.verdict(workflow, **case).difference
        assert difference, "the case passed"
        return difference


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The user's home is that of the `home` and `dagwright` fixtures, if the test has them."""
    for name in [name for name in os.environ if name.startswith("DAGWRIGHT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("DAGWRIGHT_HOME", str(tmp_path / "home"))
    return Folder(tmp_path / "project")
