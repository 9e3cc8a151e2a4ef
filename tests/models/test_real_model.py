"""The model is tiny, so these hold it to the shape of its answers and not to their sense."""

import pytest

from agent_nodes.errors import StepError
from agent_nodes.models import Message, ToolDescription
from agent_nodes.schemas import violations
from resources.models.config import ModelConfig
from tests.models.stand_ins import ask
from tests.support.llama import llama_server

pytestmark = pytest.mark.real_model

CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Rome"]}},
    "required": ["city"],
    "additionalProperties": False,
}
WEATHER = ToolDescription(name="weather", description="Gives the weather in a city.", input_schema=CITY)


@pytest.fixture(scope="module")
def smol():
    with llama_server() as base_url:
        config = ModelConfig(model="smollm2:135m", base_url=base_url)
        yield lambda *message, **fields: ask(
            config, *message, **{"temperature": 0, "max_tokens": 200} | fields
        )


def test_it_streams_text_and_counts_tokens(smol):
    pieces = []

    reply = smol("What is the capital of France? Answer in one sentence.", on_text=pieces.append)

    assert (reply.problem, reply.output) == (None, "".join(pieces))
    assert len(pieces) > 1
    assert reply.usage.input_tokens > 0 < reply.usage.output_tokens
    assert reply.usage.cost is None


@pytest.mark.parametrize(
    "schema",
    [
        CITY,
        {"type": "array", "items": {"enum": ["Paris", "Rome"]}, "minItems": 1, "maxItems": 2},
        {"type": "string", "enum": ["Paris", "Rome"]},
        {"type": "integer", "minimum": 1, "maximum": 5},
    ],
)
def test_it_is_held_to_any_schema(smol, schema):
    reply = smol("What is the capital of France?", output_schema=schema)

    assert reply.problem is None
    assert not violations(reply.output, schema)


def test_it_calls_a_required_tool_and_then_answers(smol):
    # llama.cpp lets a model write prose before a required call, and unless told this one never stops.
    question = Message(role="user", text="Call the tool weather. What is the weather in Paris?")

    first = smol(messages=[question], tools=[WEATHER], require_tool=True)
    results = [
        Message(role="tool", text="It is sunny in Paris.", answers=call) for call in first.message.tool_calls
    ]
    messages = [question, first.message, *results]
    in_words = smol(messages=messages, tools=[WEATHER])
    as_json = smol(messages=messages, tools=[WEATHER], forbid_tools=True, output_schema=CITY)

    assert first.message.tool_calls[0].tool == "weather"
    assert not violations(first.message.tool_calls[0].input, CITY)
    assert isinstance(in_words.output, str)
    assert not violations(as_json.output, CITY)


def test_a_reply_that_reaches_the_token_limit_is_a_problem(smol):
    reply = smol("Tell me a long story.", max_tokens=3)

    assert (reply.problem["code"], reply.usage.output_tokens) == ("token_limit", 3)


def test_a_message_beyond_its_context_is_not_tried_again(smol):
    with pytest.raises(StepError, match="context") as raised:
        smol("word " * 3000)

    assert not raised.value.retryable
