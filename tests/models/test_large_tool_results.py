import json

import pytest

from agent_nodes.models import Message, ToolCall
from tests.models.stand_ins import Fail, Say, ask
from tests.models.test_failures import failure
from tests.models.test_tool_calls import tool

TOO_LONG = {
    "type": "invalid_request_error",
    "code": "context_length_exceeded",
    "message": "prompt is too long",
}


def with_context_of(characters, reply=None):
    def answer(received):
        fits = len(json.dumps(received.body)) <= characters
        return (reply or Say("Read.")) if fits else Fail(400, json.dumps({"error": TOO_LONG}))

    return answer


def after_results(*texts, message="Hi"):
    calls = [ToolCall(id=f"call_{index}", tool="lookup", input={}) for index in range(len(texts))]
    results = [Message(role="tool", text=text, answers=call) for text, call in zip(texts, calls, strict=True)]
    asked = [Message(role="user", text=message), Message(role="assistant", tool_calls=calls)]
    return {"tools": [tool()], "messages": [*asked, *results]}


def test_a_result_that_is_too_large_is_cut_with_a_note_and_a_small_one_is_not(provider):
    provider.replies = [with_context_of(30_000)]

    reply = ask(provider.config, **after_results("x" * 100_000, "y" * 2_000))

    sent = json.dumps(provider.received[-1].body)
    assert (reply.output, reply.message.results_cut_at) == ("Read.", 25_000)
    assert "x" * 25_000 + "\\n\\n[This result was cut" in sent
    assert "first 25,000 of its 100,000 characters" in sent
    assert "y" * 2_000 + '"' in sent


def test_a_large_result_that_fits_is_sent_whole(stand_in):
    reply = ask(stand_in.config, **after_results("x" * 600_000))

    assert stand_in.received[0].body["messages"][-1]["content"] == "x" * 600_000
    assert reply.message.results_cut_at is None


def test_the_next_turn_starts_with_the_same_cut(stand_in):
    stand_in.replies = [with_context_of(30_000, Say(calls=[(0, "{}")]))]
    turn = after_results("x" * 100_000)
    asked = ask(stand_in.config, **turn).message
    earlier = len(stand_in.received)

    turn["messages"] += [asked, Message(role="tool", text="more", answers=asked.tool_calls[0])]
    ask(stand_in.config, **turn)

    before, after = stand_in.received[earlier - 1 :]
    assert after.body["messages"][:3] == before.body["messages"]


def test_a_stated_context_is_kept_to_by_a_server_that_would_not_refuse(stand_in):
    ask(stand_in.config.model_copy(update={"context_tokens": 4_096}), **after_results(*["x" * 10_000] * 3))

    [sent] = stand_in.received
    assert 4_096 < len(json.dumps(sent.body["messages"])) < 4_096 * 3


@pytest.mark.parametrize("result", ["small", "x" * 4_000])
def test_a_message_that_is_too_large_is_never_cut(stand_in, result):
    stand_in.replies = [with_context_of(30_000)]

    error = failure(stand_in.config, **after_results(result, message="m" * 40_000))

    assert (error.code, error.retryable) == ("model_error", False)
    assert "too large for the model" in error.message
