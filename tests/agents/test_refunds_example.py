"""examples/connected/refunds.yaml, built and answered with a builder's rights, across two kills."""

import json
from pathlib import Path

import pytest
import yaml

from dagwright import Client
from dagwright.client import ApiError
from tests.support.remote import MODEL
from tests.support.waiting import until

EXAMPLE = Path(__file__).parents[2] / "examples" / "connected" / "refunds.yaml"
BUILDER = ["read", "decisions", "runs", "workflows", "library", "threads", "marketplace"]
REFUNDS = [{"order": "A", "amount": 40}, {"order": "B", "amount": 101}, {"order": "C", "amount": 300}]


def model(request):
    results = [json.loads(each["content"]) for each in request["messages"] if each["role"] == "tool"]
    return json.dumps(results) if results else [("refund", each) for each in REFUNDS]


@pytest.mark.kills
def test_each_refund_over_100_waits_for_its_own_approval_across_kills(own_server, remote):
    def paid():
        return [request.body for request in remote.calls("refunds")]

    remote.model = model
    key = own_server.http.post("/api/keys", json={"name": "ada", "is_person": True, "capabilities": BUILDER})
    with Client(own_server.url, key.json()["token"]) as builder:
        builder.publish("refunds", yaml.safe_load(EXAMPLE.read_text()) | {"variables": {"shop": remote.url}})
        run = builder.wait(builder.start("refunds", {"message": "A, B and C arrived broken."}).id)
        assert (run.status, paid()) == ("waiting", REFUNDS[:1])

        own_server.kill_and_restart()
        asked = {each.question: each for each in builder.decisions(run.id)}
        b, c = asked.pop("Refund 101 for order B?"), asked.pop("Refund 300 for order C?")
        assert (asked, b.call.conversation[0].text) == ({}, "A, B and C arrived broken.")
        with pytest.raises(ApiError, match="99999 is greater than the maximum of 101"):
            builder.answer(b.id, "approve", fields={"amount": 99_999})
        with pytest.raises(ApiError, match="read-only"):
            builder.answer(b.id, "approve", fields={"order": "mine"})

        last_turn = remote.hold(MODEL)
        builder.answer(b.id, "approve", fields={"amount": 90})
        builder.answer(c.id, "reject", comment="C was never paid.")
        until(lambda: len(remote.turns) == 2)
        own_server.kill_and_restart()
        last_turn.set()
        _, edited, rejected = json.loads(builder.wait(run.id).output)

    assert paid() == [REFUNDS[0], {"order": "B", "amount": 90}]
    assert edited["approval"]["input"] == {"order": "B", "amount": 90}
    assert (rejected["error"]["by"], rejected["error"]["comment"]) == ("ada", "C was never paid.")
