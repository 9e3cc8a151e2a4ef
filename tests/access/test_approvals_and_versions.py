from tests.access.site import ok, start
from tests.agents.test_approvals import flow, refund


def test_a_key_that_only_runs_workflows_cannot_start_the_version_from_before_an_approval(site):
    runner = site.key("refunder", capabilities=["runs"])
    for definition in (flow(approval=None), flow(), flow() | {"description": "Reworded."}):
        ok(site.publish(site.operator, definition, "refunds"))

    reply = runner.post("/api/workflows/refunds/runs", json={"input": refund(150), "version": 1})
    assert reply.status_code == 403
    assert 'lacks the approval that the tool "refund" now has' in reply.json()["error"]["message"]
    assert start(runner, "refunds", input=refund(150), version=2)["status"] == "waiting"
    assert start(site.operator, "refunds", input=refund(150), version=1)["status"] == "succeeded"
