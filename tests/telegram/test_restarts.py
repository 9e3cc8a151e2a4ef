import pytest

from tests.support.building import decision, node
from tests.support.telegram import TOKEN, buttons
from tests.support.waiting import until
from tests.telegram.bots import CHAT, GROUP, on_message


@pytest.mark.kills
def test_after_a_kill_no_update_runs_twice_and_the_queue_and_the_buttons_go_on(telegram, own_server):
    def runs():
        return own_server.http.get("/api/runs").json()["items"]

    def deliver(update):
        telegram.push(update)
        until(lambda: not telegram.unconfirmed)

    def notice(number):
        return until(lambda: telegram.said(GROUP)[number:])[0]

    own_server.http.put("/api/connections/bot", json=telegram.connection).raise_for_status()
    review = decision("review", question="{{ input.text }}", notify=[{"connection": "bot", "to": GROUP}])
    reply = node("reply", "send", text="{{ run.input.text }}: {{ input.outcome }}")
    own_server.publish(on_message(review, reply, concurrency={"key": "$.input.chat_id"}))
    first = telegram.write(CHAT, "first")
    until(lambda: not telegram.unconfirmed)
    deliver(first)
    telegram.write(CHAT, "second")
    until(
        lambda: not telegram.unconfirmed and sorted(run["status"] for run in runs()) == ["queued", "waiting"]
    )

    own_server.kill()
    telegram.push(first)
    telegram.write(CHAT, "third")
    telegram.press(notice(0), "reject", by=CHAT)
    own_server.start()
    for number in (1, 2):
        telegram.press(notice(number), "approve", by=CHAT)

    until(lambda: all(run["status"] == "succeeded" for run in runs()) and not telegram.unconfirmed)
    assert len(runs()) == 3
    assert telegram.texts(CHAT) == ["first: reject", "second: approve", "third: approve"]
    assert [buttons(message) for message in telegram.said(GROUP)] == [{}] * 3
    assert TOKEN not in own_server.log.read_text()
