from tests.access.site import ok, open_decision
from tests.agents.test_approvals import AGENT, asks_for, flow, refund


def test_an_approval_in_a_sealed_copy_shows_the_call_but_not_the_prompts(market):
    asks_for(market.remote, refund(150))
    market.share(flow(AGENT), sealed=True)
    asked = open_decision(market.subscriber, market.run())

    assert (asked["values"], asked["call"]["conversation"]) == (refund(150), [])
    assert AGENT["message"] not in str(ok(market.subscriber.get(f"/api/decisions/{asked['id']}")))
