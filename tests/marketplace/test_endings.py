"""Withdrawn publications, and lapsed subscriptions."""

from datetime import UTC, datetime

from tests.access.site import hooked, ok, refused, trigger_of
from tests.marketplace.market import code
from tests.support.building import call, chain, decision, node, output
from tests.support.waiting import until

HI = output(value="hi")
ASKING = hooked(decision("review"), output(value="THE-DESIGN"))


def test_only_an_entitled_organisation_installs(market):
    market.release(chain(HI), needs_entitlement=True)

    assert not market.listing()["is_entitled"]
    assert "needs an entitlement" in refused(market.try_to_install())
    misspelt = market.publisher.put(f"/api/publications/flow/entitlements/{market.buyer}x", json={})
    assert (misspelt.status_code, "Did you mean" in misspelt.text) == (404, False)
    market.entitle()
    assert ok(market.try_to_install())["status"] == "linked"


def test_nothing_new_starts_once_a_subscription_has_lapsed(market):
    market.share(hooked(HI), needs_entitlement=True)
    market.write(chain(node("go", "workflow", workflow="flow")), "own", market.subscriber)
    past = market.run()
    market.entitle(expires_at=datetime.fromtimestamp(market.home.app.clock() + 60, UTC).isoformat())
    assert market.copy()["status"] == "linked"

    market.home.pass_time(61)

    lapsed, trigger = (403, "subscription_lapsed"), trigger_of(market.subscriber)
    assert code(market.try_to_run()) == lapsed
    assert code(market.subscriber.post(f"/api/runs/{past['id']}/restart-from-step", json={})) == lapsed
    assert market.site.client().post(trigger["url"], json={}).status_code == 403
    assert market.run("own")["error"]["code"] == trigger["error"]["code"] == "subscription_lapsed"
    assert ok(market.try_to_run(dry_run=True))["missing"][0]["kind"] == "subscription"


def test_a_running_run_fails_at_its_next_step_and_is_restarted_from_there(market):
    market.share(chain(call("first"), call("second")), needs_entitlement=True)
    held = market.remote.hold("first")
    run = ok(market.try_to_run())
    until(lambda: market.remote.calls("first"))

    market.revoke()
    held.set()

    error = market.ended(run)["error"]
    assert (error["code"], error["node"]) == ("subscription_lapsed", "second")
    market.entitle()
    again = ok(market.subscriber.post(f"/api/runs/{run['id']}/restart-from-step?wait=30", json={}))
    assert (again["status"], market.remote.paths) == ("succeeded", ["first", "second"])


def test_a_waiting_run_goes_on_if_the_subscription_is_restored_in_time(market):
    market.share(chain(decision("review"), node("pause", "wait", seconds=500), HI), needs_entitlement=True)
    late, deciding, sleeping = market.run(), market.run(), market.run()
    market.answer(sleeping)
    until(lambda: market.get(f"/api/runs/{sleeping['id']}")["steps"][-1]["node"] == "pause")

    market.revoke()
    market.answer(late)
    assert market.ended(late)["error"]["code"] == "subscription_lapsed"
    market.entitle()
    market.answer(deciding)
    until(lambda: market.get(f"/api/runs/{deciding['id']}")["steps"][-1]["node"] == "pause")
    market.home.pass_time(501)

    assert [market.ended(run)["output"] for run in (deciding, sleeping)] == ["hi", "hi"]


def test_a_lapsed_copy_gets_no_release_and_cannot_be_detached_until_it_is_restored(market):
    market.share(chain(HI), needs_entitlement=True, allows_detach=True)
    market.revoke()

    market.release(chain(output(value="new")))

    assert (market.copy()["release"], market.copy()["update"]) == (1, None)
    assert market.subscriber.put("/api/copies/flow/approval", json={"release": 2}).status_code == 403
    assert code(market.subscriber.post("/api/copies/flow/detach")) == (403, "subscription_lapsed")
    market.entitle()
    assert market.run()["output"] == "new"


def test_withdrawn_with_detaching_allowed_the_copy_becomes_the_subscribers_own(market):
    market.share(ASKING, allows_detach=True, needs_entitlement=True)
    waiting = market.run()

    market.withdraw()

    market.answer(waiting)
    assert (market.copy()["status"], market.ended(waiting)["status"]) == ("detached", "succeeded")
    market.write(chain(HI), by=market.subscriber)
    assert market.run()["output"] == "hi"
    assert market.subscriber.get(f"/api/listings/{market.seller}/flow").status_code == 404


def test_withdrawn_with_an_entitlement_it_is_as_a_lapsed_subscription(market):
    market.share(ASKING, needs_entitlement=True)
    waiting = market.run()

    market.withdraw()

    assert (market.copy()["status"], code(market.try_to_run())) == ("lapsed", (403, "subscription_lapsed"))
    market.release()
    market.answer(waiting)
    assert market.ended(waiting)["status"] == "succeeded"


def test_withdrawn_otherwise_the_design_disappears_open_runs_fail_and_past_runs_stay(market):
    market.write(ASKING, "inner")
    market.share(hooked(node("go", "workflow", workflow="inner")))
    past, waiting, subscriber = market.run(), market.run(), market.subscriber
    market.answer(past)
    market.ended(past)

    market.withdraw()

    assert market.ended(waiting)["error"]["code"] == "withdrawn"
    assert market.get("/api/decisions?status=open")["items"] == []
    assert market.get("/api/workflows/flow/triggers")["items"] == []
    assert code(market.try_to_run()) == (403, "withdrawn")
    for path in ("workflows/flow", "workflows/flow.inner/file", "drafts/flow", f"runs/{past['id']}/as-test"):
        assert code(subscriber.get(f"/api/{path}")) == (403, "sealed")
    assert market.get(f"/api/runs/{past['id']}/graph")["definition"] is None
    assert ok(market.try_to_run(dry_run=True))["plan"] == []
    assert market.get(f"/api/runs/{past['id']}")["output"] == "THE-DESIGN"
    assert len(market.get("/api/runs?workflow=flow")["items"]) == 2


def test_a_removed_copy_frees_its_name_and_keeps_its_runs_sealed(market):
    market.write(chain(HI), "inner")
    market.share(chain(node("go", "workflow", workflow="inner")), sealed=True)
    past = market.run()

    for _ in range(2):
        ok(market.subscriber.delete("/api/copies/flow"))
        assert market.listed() == []
        ok(market.try_to_install())
    ok(market.subscriber.delete("/api/copies/flow"))
    market.write(chain(output(value="ours")), by=market.subscriber)

    assert (market.run()["output"], market.get(f"/api/runs/{past['id']}")["output"]) == ("ours", "hi")
    assert code(market.subscriber.get(f"/api/runs/{past['id']}/calls")) == (403, "sealed")
    restart = market.subscriber.post(f"/api/runs/{past['id']}/restart-from-step", json={"version": "latest"})
    assert code(restart)[1] == "withdrawn"
