import asyncio
import logging

import httpx2
import pytest

from agent_nodes.errors import StepError
from agent_runtime.services.connections import describe_connection, try_connection
from tests.support.building import node
from tests.support.on_disk import bytes_on_disk
from tests.support.server import free_port
from tests.support.telegram import TOKEN
from tests.support.waiting import until
from tests.telegram.bots import CHAT, connect, finished, on_message, trigger


def works(home, bot):
    trigger(home, "ok")
    bot.write(CHAT, "hello")
    return [run.status for run in finished(home, 1)] == ["succeeded"]


def test_the_state_turns_ok_before_the_first_long_poll_ends(home, bot):
    home.publish(on_message())

    trigger(home, "ok")

    until(lambda: len(bot.calls("getUpdates")) > 1)
    assert [poll["timeout"] > 0 for poll in bot.calls("getUpdates")] == [False, True]


def test_a_wrong_token_shows_with_its_fix_until_its_secret_is_corrected(home, bot):
    home.set_secret("token", "700100:revoked")
    connect(home, bot, token="{{ secrets.token }}")
    home.publish(on_message())

    error = trigger(home, "error").error
    assert error.code == "login_failed"
    assert "dagwright connections put bot" in error.message

    home.set_secret("token", f"{TOKEN}\n")
    assert works(home, bot)


def test_a_dead_server_shows_until_the_connection_is_corrected(home, bot):
    connect(home, bot, api_url=f"http://127.0.0.1:{free_port()}")
    home.publish(on_message())

    assert "Could not connect to Telegram at 127.0.0.1" in trigger(home, "error").error.message

    connect(home, bot)
    assert works(home, bot)


def test_a_webhook_shows_with_its_fix_until_it_is_removed(home, bot):
    bot.webhook = "https://example.com/hook"
    home.publish(on_message())

    assert "deleteWebhook" in trigger(home, "error").error.message
    assert "has a webhook" in asyncio.run(try_connection(home.app, home.key, "bot"))

    bot.webhook = ""
    assert works(home, bot)


def test_a_second_reader_shows_with_its_fix_until_it_stops(home, bot):
    home.publish(on_message())
    until(lambda: len(bot.calls("getUpdates")) > 1 and bot.is_polled)

    httpx2.post(f"{bot.url}/bot{TOKEN}/getUpdates", json={})

    error = trigger(home, "error").error
    assert error.code == "polled_elsewhere"
    assert "stop the other" in error.message
    assert works(home, bot)


def test_testing_a_connection_names_the_bot_or_the_fault(home, telegram, remote):
    def tried(**fields):
        connect(home, telegram, **fields)
        return asyncio.run(try_connection(home.app, home.key, "bot"))

    assert tried() == "Reached the bot @stand_in_bot."
    with pytest.raises(StepError, match="was refused by Telegram"):
        tried(token="1:wrong")
    with pytest.raises(StepError, match="is not a bot's token"):
        tried(token="@stand_in_bot")
    with pytest.raises(StepError, match="is not the Bot API"):
        tried(api_url=remote.url)


@pytest.mark.usefixtures("with_dagster")
def test_the_token_reaches_no_log_error_or_stored_file(home, bot, caplog):
    caplog.set_level(logging.DEBUG)
    bot.fail("getUpdates", 500)
    bot.fail("getFile", 400)
    bot.fail("sendMessage", 403)
    home.publish(on_message(node("reply", "send", text="hello")))
    state = trigger(home, "error")
    bot.write(CHAT, document=bot.file(b"text"))
    (run,) = finished(home, 1)

    errors = [state.error.message, run.error.message, run.input["attachment_error"]["message"]]
    assert all("[secret token]" in error for error in errors)
    code = TOKEN.partition(":")[2]
    assert code not in caplog.text + describe_connection(home.app, home.key, "bot").model_dump_json()
    stored = [
        path for path in home.app.folder.rglob("*") if path.is_file() and not path.name.endswith("-shm")
    ]
    assert stored
    assert code.encode() not in bytes_on_disk(stored)
