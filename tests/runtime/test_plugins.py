"""Entry points are read once per process, so the plugin is run by the command line."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.building import graph, node, output
from tests.support.server import Command

ENTRY_POINTS = """\
[dagwright.nodes]
stamp = plugin_nodes:Stamp
fickle = plugin_nodes:Fickle
faulty = plugin_nodes:Faulty
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("plugin")


@pytest.fixture(scope="module")
def steps(folder):
    """The steps of one run with each of the plugin's nodes."""
    installed = folder / "site" / "plugin_nodes-1.0.dist-info"
    installed.mkdir(parents=True)
    (installed / "METADATA").write_text("Metadata-Version: 2.1\nName: plugin-nodes\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text(ENTRY_POINTS)
    shutil.copy(Path(__file__).with_name("plugin_nodes.py"), installed.parent)

    nodes = [node("stamp", "stamp", file=str(folder / "stamps")), output("first"), output("later")]
    nodes += [node("fickle", "fickle", max_attempts=3), node("faulty", "faulty"), output("rescue")]
    edges = ["start > stamp", "stamp > first ? first", "stamp > later ? later"]
    edges += ["start > fickle", "fickle > rescue ? error", "start > faulty", "faulty > rescue ? error"]
    file = folder / "plugged.json"
    file.write_text(json.dumps(graph(nodes, edges, variables={"remote": "unused"})))
    dagwright = Command(folder)
    dagwright.env["PYTHONPATH"] = str(installed.parent)

    done = dagwright("run", file, "--json")

    assert done.returncode == 0, done.stderr
    return {step["node"]: step for step in json.loads(done.stdout)["steps"]}


def test_a_plugins_node_can_wait_has_its_effect_once_and_chooses_an_outcome(steps, folder):
    assert (steps["first"]["output"], steps["later"]["status"]) == (1, "skipped")
    assert (folder / "stamps").read_text() == "stamped\n"


def test_a_node_that_makes_another_call_when_entered_again_fails_for_good(steps):
    assert (steps["fickle"]["error"]["code"], steps["fickle"]["attempts"]) == ("replay_diverged", 1)


def test_a_plugins_own_exception_fails_only_its_step(steps):
    assert steps["faulty"]["error"] == {
        "code": "node_error",
        "message": "ZeroDivisionError: division by zero",
    }
    assert steps["rescue"]["status"] == "succeeded"
