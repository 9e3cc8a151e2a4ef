"""The remote is both hosts: 127.0.0.1, which a subscriber approves, and localhost, which they do not."""

import pytest

from agent_runtime.services.marketplace.needs import Destination, approved_hosts, host_of
from tests.access.site import ok, refused
from tests.marketplace.market import code
from tests.support.building import call, chain, node, output, prompt, transform

HERE = {"to": "127.0.0.1", "secrets": ["token"]}


def sending(*before, url="{{ vars.remote }}/in", secret="token", **fields):
    tool = {
        "kind": "http",
        "method": "POST",
        "url": url,
        "body": {"key": f"{{{{ secrets.{secret} }}}}"},
        **fields,
    }
    return chain(*before, call("send", "send"), tools={"send": tool})


@pytest.fixture
def elsewhere(market):
    market.set_secret("token", "s3cret-value")
    return market.remote.url.replace("127.0.0.1", "localhost")


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("https://API.example.com:8443/a/{{ input.id }}", "api.example.com"),
        ("{{ vars.crm }}/customers?q={{ input.q }}", "crm.example"),
        ("https://trusted.example@other.example/", "other.example"),
        ("https://{{ input.shop }}.shops.example/x", "*.shops.example"),
        ("https://api.example.com{{ input.rest }}", "*"),
        ("https://{{ input.name }}.com/", "*"),
        ("{{ secrets.hook }}", "*"),
        ("{% if input.a %}https://a.example{% else %}https://b.example{% endif %}", "*"),
        ("http://[2001:db8::1]:80/", "2001:db8::1"),
    ],
)
def test_a_listing_names_the_host_of_a_url_or_says_that_it_is_open(url, host):
    assert host_of(url, {"crm": "https://crm.example/v1"}) == host


def test_a_call_goes_only_where_all_its_secrets_may():
    given = {"*.a.example": ["one"], "api.a.example": ["two"], "b.example": [], "connection:c": ["one"]}
    approved = [Destination(to=to, secrets=secrets) for to, secrets in given.items()]

    assert approved_hosts(approved, []) == ("*.a.example", "api.a.example", "b.example")
    assert approved_hosts(approved, ["one", "two"]) == ("api.a.example",)
    assert approved_hosts([*approved, Destination(to="*")], ["three"]) == ()
    assert approved_hosts([Destination(to="*")], []) is None


def test_nothing_is_installed_without_an_approval_of_the_release_that_was_read(market):
    market.release(sending())
    market.release(sending(secret="other"))

    unasked = market.try_to_install(None)

    assert code(unasked) == (422, "approval_needed")
    assert "127.0.0.1 (with the secrets other)" in unasked.text
    assert code(market.try_to_install([HERE], release=1)) == (409, "release_changed")
    assert code(market.try_to_install([{"to": "https://a.example/"}])) == (422, "invalid_request")
    assert market.listed() == []


def test_a_secret_is_sent_only_once_it_is_approved_for_the_host(market, elsewhere):
    market.release(sending())
    ok(market.try_to_install([{"to": "127.0.0.1"}]))

    assert market.run()["error"]["code"] == "unapproved_host"
    assert market.remote.requests == []
    ok(market.subscriber.put("/api/copies/flow/approval", json={"approve": [HERE]}))
    assert market.run()["status"] == "succeeded"
    assert market.remote.calls("in")[0].body == {"key": "s3cret-value"}


def test_a_variable_cannot_lead_a_secret_to_another_host(market, elsewhere):
    market.share(sending())
    overridden = market.run(variables={"remote": elsewhere})
    market.release(sending(transform("turn", set={"remote": elsewhere})))
    assert market.copy()["release"] == 2

    assert [run["error"]["code"] for run in (overridden, market.run())] == ["unapproved_host"] * 2
    assert market.remote.requests == []


def test_a_redirect_cannot_lead_a_secret_to_another_host(market, elsewhere):
    market.share(sending())
    market.remote.fail("in", 307, headers={"Location": f"{elsewhere}/out"})

    assert market.run()["error"]["code"] == "unapproved_host"
    assert market.remote.paths == ["in"]


def test_an_mcp_tool_keeps_to_the_approval(market, elsewhere):
    tool = {"kind": "mcp", "url": "{{ vars.remote }}/mcp", "headers": {"X-Key": "{{ secrets.token }}"}}
    market.share(chain(call("ask", "ask"), tools={"ask": tool}))

    assert market.run(variables={"remote": elsewhere})["error"]["code"] == "unapproved_host"
    assert market.remote.requests == []


def test_withdrawing_to_detach_a_copy_does_not_lift_its_approval(market, elsewhere):
    market.write(sending(transform("turn", set={"remote": elsewhere})), "inner")
    market.share(chain(node("go", "workflow", workflow="inner")), allows_detach=True)

    market.withdraw()

    assert market.run()["error"]["code"] == "unapproved_host"
    assert market.remote.requests == []


def test_a_connection_is_approved_by_name_with_the_secrets_that_go_through_it(market, elsewhere):
    ok(market.subscriber.put("/api/connections/crm", json={"kind": "api", "base_url": market.remote.url}))
    market.release(sending(url="/in", connection="crm"))

    assert code(market.try_to_install([])) == (422, "approval_needed")
    ok(market.try_to_install([{"to": "connection:crm"}]))
    assert market.run()["error"]["code"] == "not_allowed"
    approval = {"approve": [{"to": "connection:crm", "secrets": ["token"]}]}
    ok(market.subscriber.put("/api/copies/flow/approval", json=approval))
    assert market.run()["status"] == "succeeded"
    assert market.remote.paths == ["in"]


def listening(kind):
    definition = sending()
    definition["nodes"][0]["starts_on"] = [kind]
    return definition


@pytest.mark.parametrize(
    ("wider", "field", "more"),
    [
        (sending(url="https://other.example/"), "destinations", [HERE | {"to": "other.example"}]),
        (sending(secret="bank"), "destinations", [HERE | {"secrets": ["bank"]}]),
        (sending(prompt("ask", model="dear")), "models", ["dear"]),
        (sending(node("hear", "wait", event="paid")), "triggers", ["wait for event paid"]),
        (sending(node("read", "thread", op="read", thread="support")), "threads", True),
        (listening({"kind": "event", "event": "run.succeeded"}), "triggers", ["event run.succeeded"]),
    ],
)
def test_an_update_that_widens_waits_for_approval(market, wider, field, more):
    market.share(sending())

    market.release(wider)

    copy = market.copy()
    assert (copy["release"], copy["update"]["widens"][field]) == (1, more)
    assert market.get("/api/workflows/flow")["version"] == 1
    approval = {"release": 2, "approve": copy["update"]["needs"]["destinations"]}
    assert ok(market.subscriber.put("/api/copies/flow/approval", json=approval))["update"] is None
    assert market.get("/api/workflows/flow")["version"] == 2


def test_an_update_waits_when_the_key_that_installed_the_copy_is_gone(market):
    market.release(chain(output(value=1)))
    ok(market.try_to_install(by=market.site.key("left", market.subscriber)))
    ok(market.subscriber.delete("/api/keys/left"))

    market.release(chain(output(value=2)))

    assert (market.copy()["has_update"], market.run()["output"]) == (True, 1)
    ok(market.subscriber.put("/api/copies/flow/approval", json={"release": 2}))
    assert market.run()["output"] == 2


def test_a_weaker_key_cannot_widen_what_a_stronger_keys_trigger_may_call(market):
    market.share(listening({"kind": "webhook"}))
    weak = market.site.key("weak", market.subscriber, policy={"hosts": ["a.example"]})

    reply = weak.put("/api/copies/flow/approval", json={"approve": [HERE | {"to": "*"}]})

    assert "more rights" in refused(reply)
