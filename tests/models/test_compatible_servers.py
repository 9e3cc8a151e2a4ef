"""What servers that call themselves OpenAI-compatible really send."""

import json

import pytest
from pydantic_ai.providers.openrouter import OpenRouterProvider

from agent_nodes.models import Message, ModelReply
from resources.models.config import ModelConfig
from tests.models.stand_ins import Fail, Say, ask
from tests.models.test_tool_calls import tool


def piece(name=None, arguments=None, id=None, index=0):
    return {"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}


def next_turn(config, first):
    """Answer the calls of a reply that has been through the journal."""
    asked = ModelReply.model_validate_json(first.model_dump_json()).message
    results = [Message(role="tool", text="found", answers=call) for call in asked.tool_calls]
    return ask(config, tools=[tool()], messages=[Message(role="user", text="Hi"), asked, *results])


def test_a_draft_in_reasoning_before_a_lone_closing_tag_is_not_the_answer(stand_in):
    stand_in.replies = [Say('Perhaps:\n```json\n{"refund": true}\n```\nNo.\n</think>\n\n{"refund": false}')]

    assert ask(stand_in.config, output_schema={"type": "object"}).output == {"refund": False}


@pytest.mark.parametrize(
    ("said", "answer"),
    [
        (Say("Be polite.\n</think>\n\nThank you."), "Thank you."),
        (Say('Say "thanks"</think>Thank you.'), "Thank you."),
        (Say("\n<think>Be polite.</think>Thank you."), "Thank you."),
        (Say("Be polite.\n</think>\nNo, be brief.\n</think>\nThanks."), "Thanks."),
        (Say("No, be brief.\n</think>\nThanks.", thought="Be polite."), "Thanks."),
        (Say('Quote it.</think>{"quote": "a </think> [b]"}'), '{"quote": "a </think> [b]"}'),
        (Say("[THINK]Be polite.[/THINK]Thank you."), "Thank you."),
        (Say("<thought>Be polite.</thought>Thank you."), "Thank you."),
        (Say("Be polite.\n</think>\n"), None),
        (Say("It ends with `</think>`."), "It ends with `</think>`."),
        (Say("Write <think> and then </think>."), "Write <think> and then </think>."),
        (Say('{"quote": "a </think> b"}'), '{"quote": "a </think> b"}'),
        (Say("The tag is </think>.", thought="They ask for the tag."), "The tag is </think>."),
    ],
)
def test_only_a_tag_that_ends_reasoning_removes_text(stand_in, said, answer):
    stand_in.replies = [said]

    output = ask(stand_in.config).output

    assert (output and output.strip()) == answer


@pytest.mark.parametrize(
    ("fingerprint", "tokens_read", "is_used"),
    [("fp_ollama", 2_050, False), ("fp_ollama", 5_030, True), ("fp_other", 2_050, True)],
)
def test_a_reply_to_a_request_that_ollama_cut_is_not_used(stand_in, fingerprint, tokens_read, is_used):
    chunk = {"id": "1", "created": 1, "model": "llama", "system_fingerprint": fingerprint}
    said = chunk | {"choices": [{"index": 0, "delta": {"content": "Pay."}, "finish_reason": "stop"}]}
    usage = {"prompt_tokens": tokens_read, "completion_tokens": 2, "total_tokens": tokens_read + 2}
    chunks = [
        each | {"object": "chat.completion.chunk"} for each in (said, chunk | {"choices": [], "usage": usage})
    ]
    events = "".join(f"data: {json.dumps(each)}\n\n" for each in chunks)
    stand_in.replies = [Fail(200, events, {"Content-Type": "text/event-stream"})]

    reply = ask(stand_in.config, messages=[Message(role="user", text="word " * 5_000)])

    assert (reply.problem is None, reply.usage.input_tokens) == (is_used, tokens_read)
    assert is_used or "OLLAMA_CONTEXT_LENGTH" in reply.problem["message"]


def test_running_totals_count_once_and_thinking_counts_as_output(stand_in):
    chunks = [
        {"id": "1", "created": 1, "model": "flash", "object": "chat.completion.chunk"}
        | {"choices": [{"index": 0, "delta": {"content": "w"}, "finish_reason": "stop" if n == 20 else None}]}
        | {"usage": {"prompt_tokens": 1000, "completion_tokens": n, "total_tokens": 1000 + 300 + n}}
        for n in range(1, 21)
    ]
    events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
    stand_in.replies = [Fail(200, events, {"Content-Type": "text/event-stream"})]

    usage = ask(stand_in.config).usage

    assert (usage.input_tokens, usage.output_tokens) == (1000, 320)


A, B = '{"id": "a"}', '{"id": "b"}'


@pytest.mark.parametrize(
    ("deltas", "called"),
    [
        ([piece("lookup", A, "1"), piece("lookup", B, "2")], "ab"),
        ([piece("lookup", A, "1"), piece("lookup", A, "2")], "aa"),
        ([piece("lookup", A, "", None), piece("lookup", B, "", None)], "ab"),
        ([piece("lookup", id="1"), piece(None, A), piece("lookup", id="2"), piece(None, B)], "ab"),
        ([piece("lookup", id="1"), piece("lookup", id="2"), piece(None, A, "1"), piece(None, B, "2")], "ab"),
        ([piece("lookup", A[:4], "1"), piece("lookup", A[4:], "1"), piece("lookup", "")], "a"),
        ([piece("lookup", A[:4], "1"), piece(None, A[4:], "a new id for each piece")], "a"),
    ],
)
def test_calls_that_share_an_index_are_each_made_once(stand_in, deltas, called):
    stand_in.replies = [Say(deltas=deltas)]

    calls = ask(stand_in.config, tools=[tool()]).message.tool_calls

    assert [(call.tool, call.input) for call in calls] == [("lookup", {"id": id}) for id in called]
    assert len({call.id for call in calls}) == len(called)


@pytest.mark.parametrize("model", ["openai-chat:local", "ollama:qwen3"])
def test_calls_that_share_an_index_are_told_apart_also_under_a_providers_name(stand_in, monkeypatch, model):
    monkeypatch.setenv("OLLAMA_BASE_URL", stand_in.config.base_url)
    stand_in.replies = [Say(deltas=[piece("lookup", A, "1"), piece("lookup", B, "2")])]

    assert len(ask(ModelConfig(model=model), tools=[tool()]).message.tool_calls) == 2


@pytest.mark.parametrize("by_provider", [False, True])
def test_openrouter_gets_its_reasoning_details_back_in_whole_blocks(stand_in, monkeypatch, by_provider):
    text = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    encrypted = {"type": "reasoning.encrypted", "format": "anthropic-claude-v1", "index": 1, "data": "sealed"}
    fragments = [
        text | {"text": "Let me"},
        text | {"text": " look."},
        text | {"signature": "signed"},
        encrypted,
    ]
    deltas = [{"reasoning": each.get("text"), "reasoning_details": [each]} for each in fragments]
    stand_in.replies = [Say(calls=[(0, A)], deltas=deltas), Say("Found.")]
    config = stand_in.config
    if by_provider:
        monkeypatch.setattr(OpenRouterProvider, "base_url", config.base_url)
        config = ModelConfig(model="openrouter:anthropic/claude-sonnet-4.5")

    assert next_turn(config, ask(config, tools=[tool()])).output == "Found."

    thought, sealed = stand_in.received[1].body["messages"][1]["reasoning_details"]
    assert (thought["text"], thought["signature"], sealed["data"]) == ("Let me look.", "signed", "sealed")
