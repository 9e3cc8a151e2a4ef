"""A pin follows its node through a draft's edits, and a trial never works for real in place of one."""

import json

import pytest

from agent_nodes.errors import ConflictError
from agent_runtime.engine.intake import Start
from agent_runtime.services.trials import as_trial, list_pins, pin_value
from agent_runtime.services.workflows.drafts import Edit, discard_draft, open_draft, save_draft
from tests.support.building import chain, decision, prompt, transform


def save(home, definition):
    there = open_draft(home.app, home.key, "flow")
    text = definition if isinstance(definition, str) else json.dumps(definition)
    edit = Edit(text=text, revision=there.revision, base_version=there.base_version)
    return save_draft(home.app, home.key, "flow", edit)


def pinned(home, version):
    return {pin.node: pin.output for pin in list_pins(home.app, version)}


@pytest.mark.parametrize(
    ("edits", "id"),
    [
        ([chain(prompt("ask", "Other words"), prompt("last"))], "ask"),
        ([chain(transform("new"), prompt("ask", "Hello"), prompt("final", "last"))], "ask"),
        (["nodes: [", chain(prompt("", "Hello")), chain(prompt("ask", "Hello"), prompt("last"))], "ask"),
        ([chain(prompt("last"))], "first"),
        ([chain(transform("other"), prompt("last"))], "first"),
    ],
)
def test_a_pin_follows_a_renamed_node_and_no_other_until_the_draft_is_discarded(home, edits, id):
    version = home.publish(chain(prompt("first", "Hello"), prompt("last")))
    pin_value(home.app, home.key, version, "first", "Hi")

    for edit in edits:
        saved = save(home, edit)

    assert pinned(home, version) == {id: "Hi"}
    discard_draft(home.app, home.key, "flow", saved.revision)
    assert pinned(home, version) == {"first": "Hi"}


def test_a_pin_follows_a_renamed_outcome_but_not_a_reordered_one(home):
    version = home.publish(chain(decision("ask", ["yes", "no"])))
    pin_value(home.app, home.key, version, "ask", {"outcome": "yes"})

    save(home, chain(decision("ask", ["no", "yes"])))
    save(home, chain(decision("ask", ["no", "pay"])))

    [pin] = list_pins(home.app, version)
    assert (pin.outcome, pin.output) == ("pay", {"outcome": "pay"})


def test_a_trial_of_a_file_in_which_a_pinned_node_was_renamed_is_refused(home):
    pin_value(home.app, home.key, home.publish(chain(prompt("first"))), "first", "Hi")
    renamed = home.publish(chain(prompt("ask")))

    with pytest.raises(ConflictError, match='"first" is pinned, but there is no such node'):
        as_trial(home.app, Start(renamed, {}, "api"))
