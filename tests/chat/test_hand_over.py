"""A person takes a conversation from the workflow, and gives it back."""

import pytest

from agent_runtime.engine.conversations import BY_A_PERSON, NO_ANSWER
from tests.access.site import ok
from tests.chat.chatting import said
from tests.support.building import node, output


def inbox(client):
    return ok(client.get("/api/conversations?state=waiting&state=person"))["items"]


@pytest.mark.databases("sqlite", "postgres")
def test_an_agent_hands_over_and_later_knows_what_was_said(site, open_chat, remote):
    replies = iter([[("person", {"reason": "Wants a refund"})], "Someone will come.", "Yes, 20 euros."])
    remote.model = lambda _: next(replies)
    visitor, ada = open_chat(agent={"tools": ["person"]}), site.key("ada", capabilities=["decisions"])
    path = f"/api/conversations/{visitor.conversation}"

    visitor.ask("A person, please")
    [waiting] = inbox(ada)
    assert (waiting["reason"], waiting["needs_person"]) == ("Wants a refund", True)
    ok(ada.post(f"{path}/take"))
    for _ in range(2):
        assert not ok(ada.post(f"{path}/messages", json={"id": "a", "text": "You get 20."}))["needs_person"]
    ok(visitor.post("Thanks"))
    assert inbox(ada)[0]["needs_person"] and len(remote.turns) == 2
    ok(ada.post(f"{path}/give-back"))

    assert visitor.ask("Do I get it?")["text"] == "Yes, 20 euros."
    assert said(remote.turns[-1]["messages"]) == [
        ("user", "A person, please"),
        ("assistant", f"Someone will come.\n\n{BY_A_PERSON} You get 20."),
        ("user", "Thanks"),
        ("assistant", NO_ANSWER),
        ("user", "Do I get it?"),
    ]
    assert inbox(ada) == []
    shown = visitor.client.get(visitor.path).text
    assert '"ada"' not in shown and "Wants a refund" not in shown


def test_one_person_answers_at_a_time(site, open_chat):
    visitor = open_chat(node("ask", "tool", tool="person"), output(value="One moment."))
    ada, bob = site.key("ada"), site.key("bob")
    path, message = f"/api/conversations/{visitor.conversation}", {"id": "a", "text": "Hello"}
    visitor.ask("Help")
    assert visitor.read()["state"] == "waiting"

    ok(ada.post(f"{path}/take"))

    assert '\\"ada\\" has already taken' in bob.post(f"{path}/take").text
    assert bob.post(f"{path}/messages", json=message).status_code == 409
    assert ok(bob.post(f"{path}/take", json={"from_other": True}))["taken_by"] == "bob"
    assert ada.post(f"{path}/messages", json=message).status_code == 409
    assert site.organisation("acme").get(path).status_code == 404
    assert site.key("other", policy={"workflows": []}).post(f"{path}/give-back").status_code == 403


def test_a_run_outside_a_chat_has_nothing_to_hand_over(home, open_chat):
    open_chat(node("ask", "tool", tool="person"))

    assert home.run("flow", {"text": "Help"}).error.code == "no_conversation"
