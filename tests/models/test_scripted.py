import pytest

from agent_nodes.errors import StepError
from agent_nodes.models import Message, Usage
from resources.models.config import ModelConfig
from tests.models.stand_ins import ask

SCRIPT = ModelConfig(
    model="scripted",
    replies=[
        {
            "when": "weather",
            "tool_calls": [{"tool": "forecast", "input": {"city": "Delft"}}, {"tool": "clock"}],
        },
        {"when": "score", "output": {"score": 3}},
        {"when": "nothing", "output": None},
        {"when": "e", "text": "It has an e."},
    ],
)


def test_the_first_match_is_given_streamed_labelled_and_free():
    pieces = []

    reply = ask(SCRIPT, "Hello", on_text=pieces.append)

    assert (reply.output, pieces) == ("It has an e.", ["It has an e."])
    assert (reply.scripted, reply.model, reply.usage) == (True, "scripted", Usage(cost=0))


def test_only_the_last_message_counts():
    messages = [Message(role="user", text="weather"), Message(role="user", text="score")]

    assert ask(SCRIPT, messages=messages, output_schema={"type": "object"}).output == {"score": 3}


def test_the_same_request_gets_the_same_calls():
    first, second = ask(SCRIPT, "The weather?"), ask(SCRIPT, "The weather?")

    assert first == second
    assert [(call.tool, call.input) for call in first.message.tool_calls] == [
        ("forecast", {"city": "Delft"}),
        ("clock", {}),
    ]
    assert len({call.id for call in first.message.tool_calls}) == 2


def test_an_output_is_held_to_the_schema_and_is_text_without_one():
    assert ask(SCRIPT, "score", output_schema={"type": "array"}).problem["code"] == "invalid_output"
    assert ask(SCRIPT, "score").output == '{"score": 3}'


def test_a_stored_script_reads_back_with_its_null():
    stored = ModelConfig.model_validate_json(SCRIPT.model_dump_json())

    reply = ask(stored, "nothing", output_schema={"type": "null"})

    assert (reply.message.text, reply.problem) == ("null", None)


def test_a_message_without_a_reply_is_quoted_in_the_error():
    with pytest.raises(StepError, match='"demo" has no reply to "Hi"') as raised:
        ask(SCRIPT, "Hi", model="demo")

    assert not raised.value.retryable
