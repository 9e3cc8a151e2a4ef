"""Who is let in while a home is on hold."""

from resources.store import locks
from resources.store.home import place_hold
from tests.access.site import hooked, ok, open_decision, start, trigger_of
from tests.support.building import decision
from tests.support.home import Run
from tests.support.server import KEY


def hold(site):
    site.home.app.store.write(lambda db: place_hold(db, "restored"), locks.INSTALLATION)


def test_only_the_operator_is_let_in_until_the_release(site):
    ok(site.publish(site.operator, hooked(decision("review"))))
    run = start(site.operator)
    answer = f"/api/decisions/{open_decision(site.operator, run)['id']}/answer"
    program, stranger, hook = site.key("program"), site.client(), trigger_of(site.operator)["url"]
    callback = f"/api/hooks/runs/{Run(site.home, run['id']).record().callback_token}"

    hold(site)

    for reply in (
        program.get("/api/runs"),
        program.post(answer, json={"outcome": "approve"}),
        program.post("/api/hold/release"),
        stranger.post(hook, json={}),
        stranger.post(callback, json={}),
        stranger.post("/answer/any-link"),
        site.operator.post("/api/workflows/flow/runs", json={}),
    ):
        assert (reply.status_code, "on hold" in reply.text) == (503, True)
    assert stranger.get("/api/ready").is_success
    assert [each["id"] for each in ok(site.operator.get("/api/hold"))["runs"]] == [run["id"]]

    for _ in range(2):
        assert not ok(site.operator.post("/api/hold/release"))["on_hold"]

    assert program.get("/api/runs").is_success and stranger.post(hook, json={}).is_success
    assert program.post("/api/hold/release").status_code == 403
    actions = [entry["action"] for entry in ok(site.operator.get("/api/audit"))["items"]]
    assert actions.count("hold.release") == 1


def test_no_session_from_the_backup_comes_back(site):
    member, operator = site.member("kim", "viewer"), site.client()
    operator.post("/sign-in", data={"token": KEY})
    assert operator.get("/api/me").is_success

    hold(site)
    assert operator.get("/api/me").status_code == 401
    operator.post("/sign-in", data={"token": KEY})
    ok(operator.post("/api/hold/release"))

    assert member.get("/api/me").status_code == 401
