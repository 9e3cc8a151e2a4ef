import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from examples.support.crm import Customers
from tests.support.llama import llama_server
from tests.support.local_server import LocalServer
from tests.support.server import Command

ROOT = Path(__file__).parents[2]


@pytest.fixture
def crm():
    """Yield the address of the examples' service, and the paths that it was asked for."""
    asked = []

    class Counting(Customers):
        def do_GET(self):
            asked.append(self.path)
            super().do_GET()

    with LocalServer(Counting) as server:
        yield server.url, asked


@pytest.mark.real_model
def test_the_triage_example_runs_against_a_real_model(tmp_path, crm):
    """The model is tiny, so this holds it to the shape of its answers and not to their sense."""
    url, asked = crm
    input = {"customer_id": "42", "messages": ["I was charged twice.", "Thanks for the help."]}
    options = ["--input", json.dumps(input), "--variables", json.dumps({"crm": url}), "--json"]

    with llama_server() as base_url:
        dagwright = Command(tmp_path, model="smollm2", model_base_url=base_url)
        done = dagwright("run", ROOT / "examples" / "triage.yaml", *options)

    assert done.returncode == 0, done.stderr
    run = json.loads(done.stdout)
    messages = run["output"]["messages"]
    assert [set(message) for message in messages] == [{"topic", "urgent"}] * 2
    assert run["output"]["queue"] == ("urgent" if any(each["urgent"] for each in messages) else "normal")
    assert isinstance(run["output"]["customer"], str)
    assert asked[0].startswith("/customers/")
    assert run["usage"]["output_tokens"] > 0
    assert not run["scripted"]


def test_the_wheel_holds_every_file_that_is_read_at_run_time(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    # The hook would build the web app again, under the feet of the browser tests.
    subprocess.run([*build, "--no-hooks"], cwd=ROOT, check=True)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        held = set(archive.namelist())

    for pattern in (
        "dagwright/examples/*.yaml",
        "dagwright/examples/support/*.*",
        "dagwright/starter/**/*.yaml",
        "ui_extensions/manual/*.md",
        "ui_extensions/manual/*/*.md",
        "ui_extensions/pages/templates/*.html",
        "ui_extensions/static/**/*.*",
        "resources/store/migrations/**/*.py",
        "agent_nodes/expressions/*.lark",
    ):
        files = {file.relative_to(ROOT).as_posix() for file in ROOT.glob(pattern)}
        assert files
        assert files - held == set()
    assert [name for name in held if "examples/plugin" in name] == []


def test_the_image_is_built_with_the_folders_that_the_packages_link_to():
    linked = {link.resolve().name for link in ROOT.glob("[a-z]*/*") if link.is_symlink()}

    assert "docs" in linked
    assert not linked & set((ROOT / ".dockerignore").read_text().split())
