import json

import pytest

from agent_nodes.models import ToolDescription
from resources.models.config import ModelConfig
from tests.models.stand_ins import Fail, Say, ask

PERSON = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
NUMBERS = {"type": "array", "items": {"type": "integer"}}
VERDICT = {"type": "string", "enum": ["approve", "reject"]}
OBJECT = {"type": "object"}
LOOKUP = ToolDescription(name="lookup", description="", input_schema=OBJECT)


def read(text, schema):
    return ask(ModelConfig(model="scripted", replies=[{"text": text}]), output_schema=schema)


@pytest.mark.parametrize("tools", [[], [LOOKUP]], ids=["alone", "with tools"])
@pytest.mark.parametrize(
    ("schema", "value"),
    [(PERSON, {"name": "Ада"}), (NUMBERS, [1, 2]), (VERDICT, "reject"), ({"type": "number"}, 0), ({}, None)],
)
def test_any_schema_gives_a_value(provider, schema, value, tools):
    provider.replies = [Say(json.dumps(value))]

    reply = ask(provider.config, output_schema=schema, tools=tools)

    assert (reply.output, reply.problem) == (value, None)
    assert "must fit this JSON Schema" in json.dumps(provider.received[0].body)


def test_a_compatible_server_is_asked_to_enforce_the_schema_as_written(stand_in):
    ask(stand_in.config, "Who?", output_schema=NUMBERS)

    body = stand_in.received[0].body
    assert body["response_format"]["json_schema"]["schema"] == NUMBERS
    assert body["messages"][-1] == {"role": "user", "content": "Who?"}


def test_a_schema_is_not_enforced_while_the_model_may_call_tools(stand_in):
    ask(stand_in.config, output_schema=PERSON, tools=[LOOKUP])
    ask(stand_in.config, output_schema=PERSON, tools=[LOOKUP], forbid_tools=True)

    free, held = (sent.body for sent in stand_in.received)
    assert ("response_format" in free, free["tool_choice"]) == (False, "auto")
    assert ("response_format" in held, held["tool_choice"]) == (True, "none")


def test_an_open_object_is_not_closed_on_the_way(provider):
    ask(provider.config, output_schema=OBJECT)
    ask(provider.config, tools=[LOOKUP])

    assert "additionalProperties" not in json.dumps([sent.body for sent in provider.received])


def test_a_server_that_refuses_to_enforce_a_schema_is_asked_without(stand_in):
    stand_in.replies = [Fail(400), Say("[1]")]

    assert ask(stand_in.config, output_schema=NUMBERS).output == [1]
    assert ["response_format" in sent.body for sent in stand_in.received] == [True, False]


def test_an_invalid_value_is_a_problem_that_says_where(provider):
    provider.replies = [Say('{"name": 7}')]

    reply = ask(provider.config, output_schema=PERSON)

    assert reply.problem["code"] == "invalid_output"
    assert "$.name: 7 is not of type 'string'" in reply.problem["message"]
    assert reply.usage.input_tokens == 1000


@pytest.mark.parametrize(
    ("text", "schema", "value"),
    [
        ('```json\n{"name": "Ada"}\n```', PERSON, {"name": "Ada"}),
        ('Here:\n```\n{"name": "```py\\nx = {}\\n```"}\n```\nDone.', PERSON, {"name": "```py\nx = {}\n```"}),
        ('{"name": "```json\\n[1]\\n```"}', PERSON, {"name": "```json\n[1]\n```"}),
        ('Sure: {"name": "```[1]``` }"} it is.', {}, {"name": "```[1]``` }"}),
        ('For {name} see [1] and {}: {"name": "Ada"}, I think.', OBJECT, {"name": "Ada"}),
        ('An open { or [ is no bother. {"name": "Ada"}', PERSON, {"name": "Ada"}),
        ('The form is {"name": ...}, so {"name": "Ada"}', PERSON, {"name": "Ada"}),
        ('For x in [0, 1) it is {"name": "Ada"}', PERSON, {"name": "Ada"}),
        ('Not {"name": "Bob"}, but:\n{"name": "Ada"}', PERSON, {"name": "Ada"}),
        ('{"name": "Ada"}\nAs I said, {"name": "Ada"}.', PERSON, {"name": "Ada"}),
        ('{"name": "two\nlines"}', PERSON, {"name": "two\nlines"}),
        ("As [1] shows, they are [2, 3].", NUMBERS, [2, 3]),
        ("Of [10, 20, 30] this is left:\n[30]", NUMBERS, [30]),
        ("Of [10, 20, 30] none is left:\n```json\n[]\n```", NUMBERS, []),
        ("Of [10, 20, 30] this is left: [30]", NUMBERS, [30]),
        ("I counted 3 times. The total: 42.", {"type": "integer"}, 42),
        ("```json\nfalse\n```", {"type": "boolean"}, False),
        ("approve\n", VERDICT, "approve"),
        ('My verdict: "reject"', VERDICT, "reject"),
        ("42", {"type": "string"}, "42"),
        ('He said "no" twice', {"type": "string"}, 'He said "no" twice'),
    ],
)
def test_json_is_found_in_fences_and_prose(text, schema, value):
    reply = read(text, schema)

    assert (reply.output, reply.problem) == (value, None)


@pytest.mark.parametrize(
    ("text", "schema"),
    [
        ("I do not know.", PERSON),
        ('{"friend": {"name": "Bob"}}', PERSON),
        ('{"name": Ada, "friend": {"name": "Bob"}}', PERSON),
        ('{"friends": [{"name": "Bob"}, {"name": "Eve"}', PERSON),
        ('Not [] but ["one"]', NUMBERS),
        ('I would not "approve" this', VERDICT),
        ("Total: 1,000", {"type": "integer"}),
        ("NaN", {"type": "number"}),
        ("1e999", {"type": "number"}),
        ('"\\ud800"', {}),
        pytest.param("[" * 100_000, NUMBERS, id="unclosed"),
        pytest.param("[" * 200 + "]" * 200, {}, id="deep"),
    ],
)
def test_a_faulty_answer_is_not_replaced_by_a_part_of_it(text, schema):
    assert read(text, schema).problem["code"] == "invalid_output"


@pytest.mark.parametrize(
    "text",
    [
        '<reasoning>\n```json\n{"name": "Bob"}\n```\nNo.</reasoning>{"name": "Ada"}',
        'Draft: {"name": "Bob"}\nFinal:\n{"name": 7}',
        'At first: {"name": "Robert"}\nCorrected: {"name": "Ada"}',
    ],
)
def test_a_draft_does_not_beat_a_later_answer(text):
    assert "more than one answer" in read(text, PERSON).problem["message"]


def test_a_reply_must_fit_its_formats():
    schema = {"type": "object", "properties": {"due": {"type": "string", "format": "date"}}}

    assert read('{"due": "2027-01-08"}', schema).output == {"due": "2027-01-08"}
    assert "is not a 'date', such as 2027-01-31" in read('{"due": "next Friday"}', schema).problem["message"]


def test_a_server_that_enforces_the_schema_lets_a_nullable_value_be_null(stand_in):
    stand_in.replies = [Say("[null]")]

    reply = ask(stand_in.config, output_schema=NUMBERS | {"items": {"type": "integer", "nullable": True}})

    enforced = stand_in.received[0].body["response_format"]["json_schema"]["schema"]
    assert (reply.output, enforced["items"]) == ([None], {"anyOf": [{"type": "integer"}, {"type": "null"}]})
