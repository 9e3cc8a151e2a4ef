"""With `runs` alone, a key starts what was published, cancels, and continues a failed run. Nothing else."""

import pytest

from agent_runtime.services.workflows.publishing import check_workflow, store_version
from definitions.reader import Source
from tests.access.site import ok, open_decision, refused, start
from tests.runtime.helpers import child, cut_off
from tests.support.building import call, chain, decision, output, transform

NEEDED = '"workflows" is needed'


@pytest.fixture
def runner(site):
    return site.key("runner", capabilities=["runs"])


def only_tried(site, name):
    app, key = site.home.app, site.home.key
    checked = check_workflow(app, key, Source.of(chain(output(value="tried"))), name=name)
    return store_version(app, key, checked, publish=False).number


def restart(client, run, **body):
    return client.post(f"/api/runs/{run['id']}/restart-from-step?wait=30", json=body)


def approved(site, runner):
    run = start(runner)
    asked = open_decision(site.operator, run)
    ok(site.operator.post(f"/api/decisions/{asked['id']}/answer", json={"outcome": "approve"}))
    return ok(runner.get(f"/api/runs/{run['id']}?wait=30"))


def test_it_neither_debugs_nor_overrides_variables(site, runner):
    ok(site.publish(site.operator, chain(decision("review"), call("pay"))))
    run = f"/api/runs/{start(runner, variables={'remote': site.home.remote.url})['id']}"

    for body in ({"debug": {}}, {"variables": {"amount": 9_000}}):
        assert NEEDED in refused(runner.post("/api/workflows/flow/runs", json=body))
    for method, path, body in [
        ("POST", "pause", {}),
        ("POST", "continue", {}),
        ("POST", "step", {}),
        ("POST", "variables", {"outputs": {"review": {"amount": 9_000}}}),
        ("PUT", "breakpoints", {"breakpoints": []}),
        ("PUT", "break-on-error", {"enabled": True}),
    ]:
        assert NEEDED in refused(runner.request(method, f"{run}/debug/{path}", json=body))
    assert '"runs"' in refused(site.key("editor", capabilities=["workflows"]).post(f"{run}/debug/pause"))
    assert ok(runner.post(f"{run}/cancel"))["status"] == "cancelled"


def test_it_starts_any_version_that_was_published_and_no_other(site, runner):
    ok(site.publish(site.operator, chain(output(value="first"))))
    tried = only_tried(site, "flow")
    ok(site.publish(site.operator, chain(output(value="newest"))))
    only_tried(site, "never-published")

    assert [start(runner, version=number)["output"] for number in (1, None)] == ["first", "newest"]
    assert NEEDED in refused(runner.post("/api/workflows/flow/runs", json={"version": tried}))
    assert NEEDED in refused(runner.post("/api/workflows/never-published/runs", json={}))
    assert start(site.operator, version=tried)["output"] == "tried"


@pytest.mark.parametrize("version", [None, 2])
def test_its_run_starts_no_child_that_was_never_published(site, runner, version):
    if version:
        ok(site.publish(site.operator, chain(), "inner"))
    only_tried(site, "inner")
    ok(site.publish(site.operator, chain(child("inner", version=version))))

    error = start(runner)["error"]

    assert (error["code"], "never published" in error["message"]) == ("not_allowed", True)
    assert start(site.operator)["output"] == "tried"


def test_it_continues_a_failed_run_and_spends_its_approval_once(site, runner):
    remote = site.home.remote
    remote.fail("pay", 400, 400)
    ok(site.publish(site.operator, chain(decision("review"), call("pay"))))
    failed = approved(site, runner)
    ok(site.publish(site.operator, chain(decision("review"), call("pay"), transform("more"))))

    for body in ({"stepName": "pay"}, {"stepName": ""}, {"version": "latest"}, {"again": True}):
        assert NEEDED in refused(restart(runner, failed, **body))
    paid = ok(restart(runner, ok(restart(runner, failed))))

    assert paid["status"] == "succeeded"
    assert NEEDED in refused(restart(runner, paid))
    second = restart(runner, failed)
    assert (second.status_code, paid["id"] in second.json()["error"]["message"]) == (409, True)
    assert len(remote.calls("pay")) == 3


def test_it_does_not_spend_an_approval_twice_on_a_call_that_relies_on_its_idempotency_key(site, runner):
    site.home.remote.fail("pay", 400)
    ok(site.publish(site.operator, chain(decision("review"), call("pay", idempotent=True))))
    failed = approved(site, runner)
    paid = ok(restart(runner, failed))

    assert paid["id"] in refused(restart(runner, failed))


def test_it_does_not_repeat_a_call_whose_outcome_is_unknown(site, runner):
    site.home.remote.hold("pay")
    ok(site.publish(site.operator, chain(call("pay"))))
    run = ok(runner.post("/api/workflows/flow/runs", json={}))
    cut_off(site.home, "pay")
    ok(runner.get(f"/api/runs/{run['id']}?wait=30"))

    for body in ({}, {"repeat_calls": True}):
        assert "may have taken effect" in refused(restart(runner, run, **body))
    assert NEEDED in ok(runner.post(f"/api/runs/{run['id']}/restart-plan", json={}))["forbidden"]
    assert restart(site.operator, run).json()["error"]["code"] == "would_repeat_calls"
    assert ok(restart(site.operator, run, repeat_calls=True))["status"] == "succeeded"


def test_it_continues_no_child_trial_or_cancelled_run(site, runner):
    site.home.remote.fail("pay", 400, 400)
    ok(site.publish(site.operator, chain(call("pay")), "payment"))
    ok(site.publish(site.operator, chain(child("payment"))))
    ok(site.publish(site.operator, chain(decision("review")), "asking"))
    cancelled = ok(runner.post(f"/api/runs/{start(runner, 'asking')['id']}/cancel"))

    for run in (start(runner)["children"][0], start(site.operator, "payment", trial=True), cancelled):
        assert NEEDED in refused(restart(runner, run))
