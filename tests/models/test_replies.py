import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from agent_nodes.errors import StepError
from agent_nodes.limits import Limits
from agent_nodes.models import Message, ModelRequest, Usage
from resources.models.client import Models
from resources.models.config import ModelConfig
from tests.models.stand_ins import Say, ask

OWN_PRICES = {"input_price_per_million": 2, "output_price_per_million": 30}
HI = ModelRequest(messages=[Message(role="user", text="Hi")])


def test_text_arrives_in_pieces_and_then_whole(provider):
    provider.replies = [Say("Goedemorgen, 世界.", thought="private")]
    pieces = []

    reply = ask(provider.config, on_text=pieces.append)

    assert reply.output == "".join(pieces) == "Goedemorgen, 世界."
    assert len(pieces) > 1
    assert (reply.problem, reply.scripted, reply.model) == (None, False, provider.config.model)
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (1000, 100)


def test_a_compatible_server_gets_the_name_the_settings_and_the_message_unchanged(stand_in):
    ask(stand_in.config, " {{ x }}\n", instructions="Be brief.", temperature=0, max_tokens=9)

    [sent] = stand_in.received
    assert (sent.body["model"], sent.body["temperature"], sent.body["max_tokens"]) == ("llama3.2:3b", 0, 9)
    assert sent.body["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": " {{ x }}\n"},
    ]


@pytest.mark.parametrize(
    ("said", "code"),
    [
        (Say("Once upon a", ending="length"), "token_limit"),
        (Say(calls=[("pay", '{"amount": 1')], ending="length"), "token_limit"),
        (Say("I will not.", ending="refusal"), "model_refused"),
        (Say(""), "invalid_output"),
        (Say(" \n"), "invalid_output"),
    ],
)
def test_a_useless_reply_comes_back_with_its_problem_and_its_usage(provider, said, code):
    provider.replies = [said]

    reply = ask(provider.config)

    assert (reply.problem["code"], reply.output, reply.message.tool_calls) == (code, None, [])
    assert reply.usage.output_tokens == 100


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("error", "model_error"),
        ("insufficient_system_resource", "model_error"),
        ("model_length", "token_limit"),
        ("content_filter", "model_refused"),
        ("eos", None),
    ],
)
def test_a_servers_own_word_for_an_early_end_is_understood(stand_in, ending, code):
    stand_in.replies = [Say("Pay the", ending=ending)]

    reply = ask(stand_in.config)

    assert (reply.problem and reply.problem["code"], reply.usage.output_tokens) == (code, 100)
    assert reply.output == (None if code else "Pay the")


def test_a_blank_message_gets_an_answer_also_later_in_its_thread(provider):
    earlier = [Message(role="user", text=" \n"), Message(role="assistant", text="Yes?")]

    reply = ask(provider.config, messages=[*earlier, Message(role="user", text="")])

    assert reply.output == "Hello there."


@pytest.mark.parametrize(
    ("model", "cost"),
    [("openai:gpt-5", 0.00225), ("anthropic:claude-sonnet-4-5", 0.0045), ("openai:ours", None)],
)
def test_a_hosted_model_costs_its_listed_price_if_it_has_one(stand_in, model, cost):
    assert ask(ModelConfig(model=model)).usage.cost == pytest.approx(cost)


@pytest.mark.parametrize(
    ("model", "cost"), [("openai:gpt-5", 0.00135), ("anthropic:claude-sonnet-4-5", 0.00234)]
)
def test_cached_tokens_count_as_input_at_their_own_listed_price(stand_in, model, cost):
    stand_in.replies = [Say("Hello.", cached_tokens=800)]

    usage = ask(ModelConfig(model=model)).usage

    assert (usage.input_tokens, usage.cost) == (1000, pytest.approx(cost))


def test_a_local_model_does_not_get_the_price_of_its_namesake(stand_in):
    assert ask(ModelConfig(model="gpt-4o", base_url=stand_in.config.base_url)).usage.cost is None


def test_configured_prices_win(provider):
    priced = provider.config.model_copy(update={"input_price_per_million": 2, "output_price_per_million": 30})

    assert ask(priced).usage.cost == pytest.approx(0.005)


@pytest.mark.parametrize(
    ("model", "prices", "cost"),
    [
        ("claude-sonnet-4-5", {}, 100 * 3 + 600 * 0.3 + 300 * 3.75 + 100 * 15),
        ("claude-sonnet-4-5", OWN_PRICES, 100 * 2 + 600 * 0.2 + 300 * 2.5 + 100 * 30),
        ("unlisted", OWN_PRICES, 100 * 2 + 600 * 0.2 + 300 * 2.5 + 100 * 30),
        ("unlisted", OWN_PRICES | {"cached_input_price_per_million": 1}, 200 + 600 + 300 * 2.5 + 3000),
    ],
)
def test_reading_and_writing_the_cache_each_have_their_price(stand_in, model, prices, cost):
    stand_in.replies = [Say("Hello.", cached_tokens=600, cache_write_tokens=300)]

    usage = ask(ModelConfig(model=f"anthropic:{model}", **prices)).usage

    assert (usage.input_tokens, usage.cost) == (1000, pytest.approx(cost / 1_000_000))


def test_tokens_that_were_not_counted_are_not_free(stand_in):
    stand_in.replies = [Say("Hello.", with_usage=False)]
    priced = stand_in.config.model_copy(update={"input_price_per_million": 2, "output_price_per_million": 30})

    assert ask(priced).usage == Usage(cost=None)


@pytest.mark.parametrize(
    "said", [Say("x" * 200, ending="hang"), Say(calls=[("a", "1" * 200)], ending="hang")]
)
def test_an_endless_reply_is_stopped_at_the_limit(provider, said):
    provider.replies = [said]

    with pytest.raises(StepError, match="DAGWRIGHT_MAX_VALUE_BYTES"):
        ask(provider.config, limits=Limits(max_value_bytes=100))


def test_cancelling_hangs_up_on_the_provider(provider):
    provider.replies = [Say("Let me think about that", ending="hang")]

    async def cancel_midway():
        models, began = Models(), asyncio.Event()
        turn = asyncio.create_task(
            models.request(provider.config, "key", HI, lambda _: began.set(), Limits(), None)
        )
        await began.wait()
        turn.cancel()
        await asyncio.wait([turn])
        hung_up = await asyncio.to_thread(provider.caller_left.wait, 30)
        await models.close()
        return turn.cancelled(), hung_up

    assert asyncio.run(cancel_midway()) == (True, True)


def test_turns_at_once_each_use_their_own_key(stand_in):
    keys = ["one", "two"] * 5

    async def ask_at_once():
        models = Models()
        await asyncio.gather(
            *(models.request(stand_in.config, key, HI, print, Limits(), None) for key in keys)
        )
        await models.close()

    asyncio.run(ask_at_once())

    assert sorted(sent.headers["authorization"] for sent in stand_in.received) == sorted(
        f"Bearer {k}" for k in keys
    )


WATCHED_TURN = """
import json, sys
from resources.models.client import preload
from resources.models.config import ModelConfig
from tests.models.stand_ins import ask

def watch(event, arguments):
    if event == "socket.getaddrinfo":
        hosts.add(arguments[0] if isinstance(arguments[0], str) else arguments[0].decode())
    elif event == "socket.connect":
        hosts.add(arguments[1][0])
    if hosts - {"127.0.0.1"}:
        raise OSError("only the stand-in may be called")

hosts = set()
sys.addaudithook(watch)
ask(ModelConfig(model="scripted", replies=[{"text": "Hi"}]))
light = "pydantic_ai" not in sys.modules
config = ModelConfig.model_validate_json(sys.argv[1])
preload(config)
called_by_preload, before = sorted(hosts), set(sys.modules)
ask(config)
late = [name for name in set(sys.modules) - before if name.startswith(("openai.resources", "genai_prices"))]
print(json.dumps([light, called_by_preload, late, sorted(hosts)]))
"""


def test_providers_load_only_when_needed_print_nothing_and_call_only_the_given_address(stand_in):
    command = [sys.executable, "-c", WATCHED_TURN, stand_in.config.model_dump_json()]

    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])

    assert done.stderr == ""
    assert json.loads(done.stdout) == [True, [], [], ["127.0.0.1"]]
