from typing import Annotated

import pytest
from pydantic import ConfigDict

from agent_nodes.expressions import Template
from agent_nodes.fields import Sees, Strict
from agent_nodes.models import Agent
from definitions.problems import InvalidWorkflowError
from definitions.validation import parse_entry
from tests.definitions.drafts import read


class Greeting(Strict):
    text: Annotated[Template, Sees(("guest",))]
    times: int = 1


def test_an_entry_may_name_nodes_and_tools_that_only_a_workflow_will_have():
    agent = parse_entry("agent", read("{instructions: '{{ nodes.crm.output }} {{ item }}', tools: [find]}"))

    assert isinstance(agent, Agent) and agent.tools == ["find"]


def test_a_tool_is_read_with_the_model_of_its_kind():
    assert (
        parse_entry("tool", read("{kind: http, url: 'http://127.0.0.1/{{ secrets.path }}'}")).method == "GET"
    )


def test_every_problem_of_an_entry_is_reported_with_its_line():
    source = read("""
        message: "{{ secrets.token }}"
        temprature: 1
        model: a
        model: b
    """)

    with pytest.raises(InvalidWorkflowError) as raised:
        parse_entry("prompt", source)

    found = raised.value.problems
    assert [(p.line, p.code) for p in found] == [
        (1, "unknown_name"),
        (2, "unknown_field"),
        (4, "repeated_key"),
    ]
    assert found[1].message == 'The prompt has an unknown field "temprature". Did you mean "temperature"?'
    assert raised.value.code == "invalid_workflow"
    assert raised.value.message.startswith("Line 1: The prompt") and "2 more" in raised.value.message


def test_any_model_is_checked_by_its_own_fields_and_annotations():
    assert parse_entry("greeting", read("text: '{{ guest }}'"), Greeting).times == 1

    with pytest.raises(InvalidWorkflowError) as raised:
        parse_entry("greeting", read("text: '{{ gest }}'\ntimse: 2"), Greeting)

    assert [p.message.rpartition(" ")[2] for p in raised.value.problems] == ['"guest"?', '"times"?']


def test_a_model_that_hides_its_input_is_not_quoted_in_a_problem():
    class Discreet(Greeting):
        model_config = ConfigDict(hide_input_in_errors=True)

    with pytest.raises(InvalidWorkflowError) as raised:
        parse_entry("greeting", read("text: Hi\ntimes: pasted-by-mistake"), Discreet)

    assert raised.value.problems[0].message == 'The greeting: "times" must be a whole number.'
