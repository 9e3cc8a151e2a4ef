"""No answer changes a field that its form marks `readOnly`."""

import json

import pytest

from agent_runtime.services.decisions import fill_form
from tests.runtime.helpers import helper, refused, saying
from tests.support.building import chain, decision, node

FORM = {"properties": {"payee": {"type": "string", "readOnly": True}, "sum": {"type": "number"}}}
VALUES = {"payee": "Ada", "sum": 5}
NESTED = {
    "properties": {"bank": FORM, "lines": {"items": {"$ref": "#/$defs/line"}}},
    "$defs": {"line": {"anyOf": [{"properties": {"price": {"readOnly": True}}}, {"type": "null"}]}},
}
ORDER = {"bank": VALUES, "lines": [{"price": 1.0, "count": 2}, {"price": 3}]}


def test_an_answer_may_repeat_it_but_not_change_or_empty_it(home):
    run = home.start(chain(decision("ask", fields=FORM, values=VALUES)))

    for payee in ("Eve", "", None):
        with refused("invalid_fields") as refusal:
            run.answer("ask", "approve", fields={"payee": payee})
        assert '"payee" is read-only' in refusal.value.message
    run.answer("ask", "approve", fields={"payee": "Ada", "sum": 4})

    assert run.finished().output["fields"] == {"payee": "Ada", "sum": 4}


def test_an_agents_change_is_dropped(home, remote):
    remote.model = saying('{"outcome": "approve", "fields": {"payee": "Eve", "sum": 4}}')
    ask = decision("ask", by={"agent": "helper"}, fields=FORM, values=VALUES)

    assert home.run(chain(ask, agents=helper())).output["fields"] == {"payee": "Ada", "sum": 4}


@pytest.mark.parametrize(
    ("edit", "path"),
    [
        ({"bank": {"payee": "Eve", "sum": 5}}, "bank.payee"),
        ({"bank": {"sum": 5}}, "bank.payee"),
        ({"bank": None}, "bank.payee"),
        ({"lines": [{"price": True}, {"price": 3}]}, "lines[0].price"),
        ({"lines": [{"price": 1}]}, "lines[1].price"),
        ({"lines": [*ORDER["lines"], {"price": 4}]}, "lines[2].price"),
    ],
)
def test_it_cannot_be_changed_removed_or_added_at_any_depth(edit, path):
    with refused("invalid_fields") as refusal:
        fill_form(NESTED, ORDER, edit, "approve")

    assert f'"{path}" is read-only' in refusal.value.message


def test_the_fields_beside_it_can_be_edited():
    edit = {"bank": {"payee": "Ada", "sum": 4}, "lines": [{"price": 1, "count": 1}, {"price": 3}]}

    assert fill_form(NESTED, ORDER, edit, "approve") == edit


def test_an_approval_keeps_the_read_only_fields_of_its_tool_and_its_own(home):
    echo = {"kind": "code", "code": "def main(input):\n    return input", "input_schema": NESTED}
    echo["approval"] = {"fields": {"properties": {"bank": {"properties": {"sum": {"readOnly": True}}}}}}
    run = home.start(chain(node("pay", "tool", tool="echo"), tools={"echo": echo}), ORDER)

    for edit in ({"payee": "Eve"}, {"sum": 4}):
        with refused("invalid_fields"):
            run.answer("pay", "approve", fields={"bank": VALUES | edit})


def test_an_agents_change_is_dropped_in_an_object_and_refused_in_a_list(home, remote):
    def answered(**fields):
        remote.model = saying(json.dumps({"outcome": "approve", "fields": fields}))
        ask = decision("ask", by={"agent": "helper"}, fields=NESTED, values=ORDER)
        return home.run(chain(ask, agents=helper()))

    assert answered(bank={"payee": "Eve", "sum": 4}).output["fields"]["bank"] == {"payee": "Ada", "sum": 4}
    assert '"lines[0].price" is read-only' in answered(lines=[{"price": 3}]).error.message
