import json
import re

import pytest

from agent_nodes.models import Message, ModelReply, ToolCall, ToolDescription
from agent_nodes.schemas import violations
from resources.models.config import ModelConfig
from tests.models.stand_ins import Fail, Say, ask, offered_tools

BY_ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}


def tool(name="lookup", schema=BY_ID):
    return ToolDescription(name=name, description="Looks it up.", input_schema=schema)


def test_calls_and_their_results_go_back_to_the_model_after_a_restart(provider):
    calls = [(0, '{"id": "a"}'), (0, '{"id": "b"}')]
    provider.replies = [Say("Looking.", calls, thought="signed-thought"), Say("Both exist.")]

    first = ModelReply.model_validate_json(ask(provider.config, tools=[tool()]).model_dump_json())
    results = [
        Message(role="tool", text=f"found-{c.input['id']}", answers=c) for c in first.message.tool_calls
    ]
    messages = [Message(role="user", text="Hi"), first.message, *results]
    second = ask(provider.config, tools=[tool()], messages=messages)

    assert [(call.tool, call.input) for call in first.message.tool_calls] == [
        ("lookup", {"id": "a"}),
        ("lookup", {"id": "b"}),
    ]
    assert (first.problem, second.output) == (None, "Both exist.")
    sent = json.dumps(provider.received[1].body)
    assert re.findall(r"signed-thought", sent) == ["signed-thought"]
    assert sorted(re.findall(r"call_\d|found-\w", sent)) == ["call_0"] * 2 + ["call_1"] * 2 + [
        "found-a",
        "found-b",
    ]


def test_calls_that_another_provider_made_can_be_continued(provider):
    call = ToolCall(id="call_9", tool="поиск", input="Ада")
    messages = [
        Message(role="user", text="Hi"),
        Message(role="assistant", tool_calls=[call]),
        Message(role="tool", text="found", answers=call),
    ]

    ask(provider.config, tools=[tool("поиск", {"type": "string"})], messages=messages)

    body = provider.received[0].body
    assert json.dumps(body).count(offered_tools(body)[0]["name"]) == 2


def test_any_name_is_made_legal_and_mapped_back(provider):
    names = ["поиск", "запись", "find-customer", "find_customer", "-x", "9", "a" * 127 + "1", "a" * 127 + "2"]
    provider.replies = [Say(calls=[(index, "{}") for index in range(len(names))])]

    reply = ask(provider.config, tools=[tool(name) for name in names])

    offered = {offer["name"] for offer in offered_tools(provider.received[0].body)}
    assert len(offered) == len(names)
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in offered)
    assert [call.tool for call in reply.message.tool_calls] == names


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"type": "string"}, "Ada", 1),
        (
            {"type": "array", "items": {"$ref": "#/$defs/id"}, "$defs": {"id": {"type": "integer"}}},
            [1],
            ["a"],
        ),
        ({"type": "array", "items": {"anyOf": [{"type": "integer"}, {"$ref": "#"}]}}, [1, [2]], [["a"]]),
        ({"type": "object", "anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"b": 1}, {}),
    ],
)
def test_a_tool_need_not_take_a_plain_object(provider, schema, valid, invalid):
    provider.replies = [Say(calls=[(0, json.dumps({"input": valid})), (0, "{}")])]

    good, bad = ask(provider.config, tools=[tool(schema=schema)]).message.tool_calls

    offered = offered_tools(provider.received[0].body)[0]["schema"]
    assert offered["type"] == "object"
    assert not violations({"input": valid}, offered)
    assert violations({"input": invalid}, offered)
    assert (good.input, good.malformed) == (valid, None)
    assert '"input"' in bad.malformed


def test_unreadable_arguments_are_marked_and_missing_ones_are_an_empty_object(provider):
    provider.replies = [Say(calls=[(0, '{"id": oops'), (0, '{"id": NaN}'), (0, ""), ("invented", "{}")])]

    calls = ask(provider.config, tools=[tool()]).message.tool_calls

    assert [(call.tool, call.input, bool(call.malformed)) for call in calls] == [
        ("lookup", None, True),
        ("lookup", None, True),
        ("lookup", {}, False),
        ("invented", {}, False),
    ]


def test_a_required_tool_is_demanded_and_a_reply_without_one_is_a_problem(provider):
    reply = ask(provider.config, tools=[tool()], require_tool=True)

    assert provider.received[0].body["tool_choice"] in ("required", {"type": "any"})
    assert reply.problem["code"] == "invalid_output"


def test_a_server_that_cannot_demand_a_tool_is_asked_without(stand_in):
    stand_in.replies = [Fail(400), Say(calls=[(0, '{"id": "a"}')])]

    reply = ask(stand_in.config, tools=[tool()], require_tool=True)

    assert [sent.body["tool_choice"] for sent in stand_in.received] == ["required", "auto"]
    assert reply.message.tool_calls[0].input == {"id": "a"}


def test_a_hosted_model_that_cannot_be_made_to_call_a_tool_still_gets_its_tools(stand_in):
    stand_in.replies = [Say(calls=[(0, '{"id": "a"}')])]

    reply = ask(ModelConfig(model="anthropic:claude-sonnet-5-5"), tools=[tool()], require_tool=True)

    assert [sent.body["tool_choice"] for sent in stand_in.received] == [{"type": "auto"}]
    assert reply.message.tool_calls[0].input == {"id": "a"}


ODATA = {
    "type": "object",
    "properties": {
        "$filter": {"type": "string", "description": "An OData filter."},
        "filter": {"$ref": "#/properties/$filter"},
        "pages": {"type": "array", "items": {"properties": {"page[size]": True}, "required": ["page[size]"]}},
    },
    "required": ["$filter"],
    "additionalProperties": False,
}


def test_property_names_that_anthropic_refuses_are_respelled_and_undone(provider):
    def call_as_offered(received):
        schema = offered_tools(received.body)[0]["schema"]
        [odata], [size] = schema["required"], schema["properties"]["pages"]["items"]["required"]
        arguments = {odata: "a eq 1", "filter": "b", "pages": [{size: 5}]}
        return Say(repr(violations(arguments, schema)), [(0, json.dumps(arguments))])

    provider.replies = [call_as_offered]

    message = ask(provider.config, tools=[tool(schema=ODATA)]).message

    assert message.tool_calls[0].input == {"$filter": "a eq 1", "filter": "b", "pages": [{"page[size]": 5}]}
    assert message.text == "[]"
    offered = offered_tools(provider.received[0].body)[0]["schema"]
    assert offered["properties"][offered["required"][0]]["description"] == (
        'The property "$filter". An OData filter.'
    )


def test_anthropic_is_asked_to_cache_an_agents_turns_but_not_a_single_prompt(stand_in):
    claude = ModelConfig(model="anthropic:claude-sonnet-4-5")

    ask(claude, instructions="Be brief.", tools=[tool()])
    ask(claude, instructions="Be brief.")

    turn, prompt = (sent.body for sent in stand_in.received)
    assert turn["cache_control"]["type"] == turn["tools"][-1]["cache_control"]["type"] == "ephemeral"
    assert "cache_control" not in json.dumps(prompt)
