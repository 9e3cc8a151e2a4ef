"""The example `connected/support-bot.yaml`, with a model that says how much it was told."""

import json
from pathlib import Path

import pytest

from agent_nodes.limits import Limits
from agent_runtime.services.connections import put_connection
from definitions.reader import Source, read_source
from tests.support.remote import MODEL
from tests.support.triggers import listening
from tests.support.waiting import until
from tests.telegram.bots import CHAT, GROUP, OTHER_CHAT, finished, runs

EXAMPLE = Path(__file__).parents[2] / "examples" / "connected" / "support-bot.yaml"
STAFF = 2001


def model(request):
    asked = [message["content"] for message in request["messages"] if message["role"] == "user"]
    return json.dumps({"reply": f"**{len(asked)}**: {asked[-1]}", "hand_over": "refund" in asked[-1]})


@pytest.fixture
def shop(home, remote, telegram):
    remote.model = model
    put_connection(home.app, home.key, "support_bot", Source.of(telegram.connection))
    definition = read_source(EXAMPLE.read_bytes(), Limits()).checked() | {"variables": {"staff_chat": GROUP}}
    assert home.publish(definition, "support-bot").workflow.warnings == ()
    with listening(home):
        yield telegram


def test_it_remembers_each_chat_and_answers_three_quick_messages_in_order(home, remote, shop):
    thinking = remote.hold(MODEL)
    for text in ("one", "two", "three"):
        shop.write(CHAT, text)
    shop.write(OTHER_CHAT, "hello")
    until(lambda: len(runs(home, "support-bot")) == 4 and len(remote.turns) == 2)
    thinking.set()

    assert {run.status for run in finished(home, 4, "support-bot")} == {"succeeded"}
    assert shop.texts(CHAT) == ["1: one", "2: two", "3: three"]
    assert shop.texts(OTHER_CHAT) == ["1: hello"]


def test_it_hands_over_to_a_person_who_decides_by_button(home, remote, shop):
    shop.write(CHAT, "I want a refund")
    shop.write(CHAT, "Well?")
    (notice,) = until(lambda: shop.said(GROUP))
    assert notice["text"].startswith(
        "Refund for User 1001? They wrote: I want a refund\n\nIf this is not decided"
    )

    shop.press(notice, "refund", by=STAFF)

    assert {"outcome": "refund"} in [run.output for run in finished(home, 2, "support-bot")]
    assert shop.texts(CHAT) == ["1: I want a refund", "A colleague has approved your refund.", "2: Well?"]
    assert "A colleague has approved your refund." in json.dumps(remote.turns[-1])


def test_it_tells_the_customer_if_nobody_decides(home, shop):
    shop.write(CHAT, "I want a refund")
    until(lambda: shop.said(GROUP))
    runs(home, "support-bot")[0].parked()

    home.pass_time(3_601)

    assert finished(home, 1, "support-bot")[0].output == {"outcome": "timeout"}
    assert shop.texts(CHAT)[-1] == "No colleague is available now. Please ask again later."
