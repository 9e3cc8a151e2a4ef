import time
from itertools import count

import pytest

from agent_nodes.files import File
from agent_runtime.services.triggers import set_enabled
from tests.support.telegram import MOST_DOWNLOAD_BYTES, user
from tests.support.triggers import listening
from tests.support.waiting import until
from tests.telegram.bots import CHAT, GROUP, connect, finished, on_message, runs, trigger


def texts(ended):
    return sorted(run.input["text"] for run in ended)


def test_a_message_starts_a_run_with_its_chat_sender_and_text(home, bot):
    home.publish(on_message())
    update = bot.write(GROUP, "Привет 👋 {{ vars.remote }}", by=CHAT)

    (run,) = finished(home, 1)

    assert run.started_via == "telegram"
    assert run.output == {
        "chat_id": GROUP,
        "from": user(CHAT),
        "text": "Привет 👋 {{ vars.remote }}",
        "attachments": [],
        "update": update,
    }


def test_two_workflows_on_one_bot_both_fire_each_by_its_own_filter(home, telegram):
    connect(home, telegram)
    home.publish(on_message(), "all")
    home.publish(on_message(when="$.input.text matches '^/order'"), "orders")
    with listening(home):
        telegram.write(CHAT, "hello")
        telegram.write(CHAT, "/order tea")

        assert texts(finished(home, 2, "all")) == ["/order tea", "hello"]
        assert texts(finished(home, 1, "orders")) == ["/order tea"]


def test_edits_and_service_messages_start_nothing(home, bot):
    home.publish(on_message())
    joined = bot.write(GROUP, new_chat_members=[user(CHAT)])
    bot.push({"edited_message": joined["message"] | {"text": "edited"}})
    bot.write(CHAT, location={"latitude": 52.4, "longitude": 4.9})

    (run,) = finished(home, 1)

    assert run.input["text"] == ""
    assert run.input["update"]["message"]["location"]["latitude"] == 52.4


def test_a_channels_post_that_is_copied_into_its_group_starts_nothing(home, bot):
    home.publish(on_message())
    bot.write(GROUP, "News", is_automatic_forward=True, sender_chat={"id": -7, "type": "channel"})
    bot.write(GROUP, "A comment")

    assert texts(finished(home, 1)) == ["A comment"]


def test_a_rich_message_gives_its_text_and_its_files(home, bot):
    def paragraph(text):
        return {"type": "paragraph", "text": text}

    emoji = {"type": "custom_emoji", "custom_emoji_id": "1", "alternative_text": "🍵"}
    item = {"label": "1.", "blocks": [paragraph("Pay")], "has_checkbox": True, "is_checked": True}
    row = [{"text": text, "align": "left", "valign": "top"} for text in ("Tea", "2")]
    photos = [{"type": "photo", "photo": [bot.file(data, width=1, height=1)]} for data in (b"1", b"22")]
    blocks = [
        {"type": "heading", "text": "Order", "size": 1},
        paragraph(["Send ", {"type": "bold", "text": ["two ", emoji]}]),
        {"type": "divider"},
        {"type": "list", "items": [item]},
        {"type": "table", "cells": [row]},
        {"type": "details", "summary": "More", "blocks": [paragraph("By Friday")]},
        {"type": "collage", "blocks": photos, "caption": {"text": "Like these", "credit": "Sam"}},
    ]
    home.publish(on_message())
    bot.write(CHAT, rich_message={"blocks": blocks})

    (run,) = finished(home, 1)

    assert run.input["text"] == "Order\nSend two 🍵\n1. [x] Pay\nTea | 2\nMore\nBy Friday\nLike these\nSam"
    assert [file["size"] for file in run.input["attachments"]] == [1, 2]


def test_a_csv_is_a_csv_whatever_the_senders_app_calls_it(home, bot):
    home.publish(on_message())
    bot.write(CHAT, document=bot.file(b"a,b", file_name="list.csv", mime_type="text/comma-separated-values"))

    assert finished(home, 1)[0].input["attachments"][0]["content_type"] == "text/csv"


def test_documents_photos_and_voice_arrive_as_files_with_the_caption_as_text(home, bot):
    home.publish(on_message())
    sizes = [bot.file(b"large", width=800, height=600), bot.file(b"small", width=80, height=60)]
    invoice = bot.file(b"%PDF", file_name="../invoice.pdf", mime_type="application/pdf")
    bot.write(CHAT, caption="a", document=invoice)
    bot.write(CHAT, caption="b", photo=sizes)
    bot.write(CHAT, caption="c", voice=bot.file(b"OggS", duration=1))

    files = {run.input["text"]: File(**run.input["attachments"][0]) for run in finished(home, 3)}

    stored = home.app.files(home.key.organisation_id)
    assert {text: (file.name, file.content_type, stored.find(file.file)) for text, file in files.items()} == {
        "a": ("../invoice.pdf", "application/pdf", b"%PDF"),
        "b": ("photo.jpg", "image/jpeg", b"large"),
        "c": ("voice.ogg", "audio/ogg", b"OggS"),
    }


@pytest.mark.settings(max_file_bytes=100)
def test_a_file_that_cannot_be_fetched_is_reported_to_its_run_and_blocks_nothing(home, bot):
    home.publish(on_message())
    for caption, data in {
        "broken": None,
        "ours": bytes(101),
        "theirs": bytes(MOST_DOWNLOAD_BYTES + 1),
    }.items():
        bot.write(CHAT, caption=caption, document=bot.file(data, file_name="scan.pdf"))
    bot.write(CHAT, "after")

    inputs = {run.input["text"]: run.output for run in finished(home, 4)}

    assert all(input["attachments"] == [] for input in inputs.values())
    assert "status 500" in inputs["broken"]["attachment_error"]["message"]
    assert "DAGWRIGHT_MAX_FILE_BYTES" in inputs["ours"]["attachment_error"]["message"]
    assert "file is too big" in inputs["theirs"]["attachment_error"]["message"]
    assert "attachment_error" not in inputs["after"]


def test_an_update_is_confirmed_only_once_it_is_stored(home, bot, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    home.publish(on_message())
    with monkeypatch.context() as patched:
        patched.setattr("sensors.listeners.add_pending", full_disk)
        update = bot.write(CHAT, "keep me")
        assert "No space left" in trigger(home, "error").error.message
        polls = len(bot.calls("getUpdates"))
        until(lambda: len(bot.calls("getUpdates")) > polls)
        assert bot.unconfirmed == [update]

    until(lambda: not bot.unconfirmed)
    assert texts(finished(home, 1)) == ["keep me"]


def test_update_ids_that_begin_anew_lose_and_repeat_nothing(home, telegram):
    connect(home, telegram)
    home.publish(on_message())
    with listening(home):
        first = telegram.write(CHAT, "1 before")
        until(lambda: not telegram.unconfirmed)
        telegram.update_ids = count(first["update_id"])
        telegram.write(CHAT, "2 with the same id")
        until(lambda: not telegram.unconfirmed)
    telegram.update_ids = count(7)
    telegram.write(CHAT, "3 with a lower id")
    with listening(home):
        until(lambda: not telegram.unconfirmed)

    assert texts(finished(home, 3)) == ["1 before", "2 with the same id", "3 with a lower id"]


def test_only_messages_from_long_before_the_trigger_was_published_are_skipped(home, telegram):
    now = int(time.time())
    connect(home, telegram)
    home.publish(on_message())
    telegram.write(CHAT, "for another program", date=now - 3_600)
    telegram.write(CHAT, "just before", date=now - 60)
    telegram.write(CHAT, "while the server was down", date=now + 3_600)
    home.pass_time(7_200)

    with listening(home):
        assert texts(finished(home, 2)) == ["just before", "while the server was down"]


def test_what_arrives_while_the_trigger_is_off_waits_until_it_is_on(home, bot):
    home.publish(on_message())
    id = trigger(home, "ok").id
    until(lambda: bot.is_polled)
    set_enabled(home.app, home.key, "flow", id, False)
    bot.write(CHAT, "meanwhile")
    until(lambda: not bot.is_polled)
    assert not runs(home)

    set_enabled(home.app, home.key, "flow", id, True)

    assert texts(finished(home, 1)) == ["meanwhile"]


def test_a_bot_that_was_first_read_while_the_clock_was_ahead_misses_no_message(home, bot):
    home.pass_time(86_400)
    home.publish(on_message())
    trigger(home, "ok")
    home.pass_time(-86_400)

    bot.write(CHAT, "hello")

    assert texts(finished(home, 1)) == ["hello"]
