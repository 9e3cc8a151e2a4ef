"""The mistakes of a plugin's author are named, and hinder only what uses that plugin."""

import json

import pytest

from agent_nodes import plugins
from agent_nodes.builtin.wait import WaitNode
from agent_runtime.services.library import entry_schemas
from agent_runtime.services.triggers import list_triggers
from definitions.format import workflow_schema
from tests.support.building import chain, node
from tests.support.triggers import listening
from tests.support.waiting import until

MISTAKES = """
from dagwright import NodeType, TriggerKind

class Unnamed(NodeType): ...
class Empty(NodeType): name = "empty"
class Forgetful(TriggerKind):
    name = "forgetful"
    async def poll(self, feed): ...
"""


@pytest.mark.parametrize(
    ("name", "target", "said"),
    [
        ("gone", "acme_absent:Node", "raised ModuleNotFoundError: No module named 'acme_absent'"),
        ("unnamed", "acme_mistakes:Unnamed", 'must say name = "unnamed"'),
        ("empty", "acme_mistakes:Empty", "lacks Config and run"),
        ("forgetful", "acme_mistakes:Forgetful", "is not a subclass of NodeType"),
    ],
)
def test_validation_says_why_a_node_type_cannot_be_used(call, install, tmp_path, name, target, said):
    install(f"[dagwright.nodes]\n{name} = {target}", acme_mistakes=MISTAKES)
    (tmp_path / "flow.json").write_text(json.dumps(chain(node("a", name)), indent=2))

    found = json.loads(call("validate", "flow.json", "--json").stdout)["problems"]

    [problem] = [each for each in found if each["severity"] == "error"]
    assert f'The plugin "{name}" of acme cannot be used' in problem["message"]
    assert said in problem["message"]
    assert problem["node"] == "a"


def test_the_forms_do_without_a_broken_plugin_and_the_doctor_names_it(call, install):
    install("".join(f"[{group}]\ngone = acme_absent:Gone\n" for group in plugins.BASES))

    assert "node_wait" in workflow_schema()["$defs"]
    assert "gone" not in entry_schemas().model_dump_json()
    done = call("doctor")
    assert (done.exit_code, done.stdout.count('The plugin "gone" of acme')) == (1, 4)


def test_a_plugin_cannot_take_the_name_of_one_of_ours(install):
    install("[dagwright.nodes]\nwait = acme_absent:Wait\nmap = zz_absent:Map")

    assert plugins.load(plugins.NODE_TYPES, "wait") is WaitNode
    assert [fault.partition(" is not used: ")[2] for fault in plugins.faults()] == [
        "dagwright has that name. Rename it."
    ] * 2


def test_a_poll_that_returns_no_seconds_shows_as_the_triggers_error(install, home):
    install("[dagwright.triggers]\nforgetful = acme_mistakes:Forgetful", acme_mistakes=MISTAKES)
    definition = chain()
    definition["nodes"][0]["starts_on"] = [{"kind": "forgetful"}]
    home.publish(definition)

    with listening(home):
        error = until(lambda: list_triggers(home.app, home.key, "flow")[0].error)

    assert "must return the seconds until the next one" in error.message
