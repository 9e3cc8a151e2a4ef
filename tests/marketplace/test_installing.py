import json

import pytest

from tests.access.site import Site, hooked, ok, refused, start, trigger_of
from tests.marketplace.market import Market, code
from tests.support.building import call, chain, node, output, prompt, transform

WITH_DAGSTER = True


def child(id, workflow, **fields):
    return node(id, "workflow", workflow=workflow, **fields)


def says(text):
    return chain(output(value=text))


def test_a_publication_bundles_what_the_workflow_uses_and_says_what_it_needs(market):
    publisher, url = market.publisher, f"{market.remote.url}/crm"
    market.set_secret("crm", "the publisher's own", publisher)
    for path, entry in {
        "tools/crm": {"kind": "http", "url": url, "headers": {"X-Key": "{{ secrets.crm }}"}},
        "agents/adviser": {"instructions": "Advise.", "tools": ["crm"]},
        "prompts/greet": {"message": "Hello"},
    }.items():
        ok(publisher.put(f"/api/{path}", json=entry))
    market.write(chain(call("look", "crm"), node("advise", "agent", agent="adviser", message="Go")), "inner")
    unreached = [node("mail", "send", connection="office", to="a@b.c"), prompt("big", model="large")]
    market.write(chain(*unreached), "rarely")
    tools = {"rarely": {"kind": "workflow", "workflow": "rarely"}}

    copy = market.share(chain(node("hi", "prompt", prompt="greet"), child("go", "inner"), tools=tools))

    assert copy["needs"] == {
        "models": ["default", "large"],
        "connections": ["office"],
        "secrets": ["crm"],
        "destinations": [{"to": "127.0.0.1", "secrets": ["crm"]}, {"to": "connection:office", "secrets": []}],
        "triggers": [],
        "knowledge": [],
        "changed_knowledge": [],
        "threads": False,
    }
    assert [lack["name"] for lack in copy["missing"]] == ["large", "office", "crm"]
    assert market.run()["error"]["code"] == "missing_secret"
    market.set_secret("crm", "the subscriber's own")
    assert market.run()["output"] == "Go"
    assert [request.headers["x-key"] for request in market.remote.calls("crm")] == ["the subscriber's own"]
    assert market.get("/api/agents")["items"] == []


def test_a_secret_that_is_written_into_a_definition_is_not_published(market):
    market.set_secret("token", 'sk-"12345678"', market.publisher)
    market.write(says('Bearer sk-"12345678"'), "inner")
    market.write(chain(child("go", "inner")))

    reply = market.publisher.put("/api/publications/flow", json={})

    assert code(reply) == (422, "holds_secret")
    assert "12345678" not in reply.text


@pytest.mark.parametrize(
    "tool", [{"kind": "python", "function": "a.py:f"}, {"kind": "mcp", "command": "true"}]
)
def test_a_tool_that_runs_code_on_the_server_never_leaves_its_organisation(market, tool):
    operator = market.site.operator
    market.write(chain(call("run", "code"), tools={"code": tool}), "coded", operator)
    market.write(chain(child("go", "coded")), "wrapper", operator)

    assert "runs code on the server" in refused(operator.put("/api/publications/wrapper", json={}))


@pytest.mark.parametrize("lacking", ["workflows", "runs", "threads", "marketplace"])
def test_installing_needs_its_capabilities(market, lacking):
    market.release(says("hi"))
    capabilities = list({"read", "workflows", "runs", "threads", "marketplace"} - {lacking})
    weak = market.site.key("weak", market.subscriber, capabilities=capabilities)

    assert f'"{lacking}"' in refused(market.try_to_install(by=weak))
    assert market.listed() == []


def test_a_copy_starts_at_once_with_the_subscribers_own_key_triggers_and_schedules(market):
    definition = hooked(output(value="hi"))
    definition["nodes"][0]["starts_on"].append({"kind": "cron", "cron": "@yearly"})
    market.release(definition)
    ok(market.try_to_install(by=market.site.key("installer", market.subscriber)))

    hook, cron = market.get("/api/workflows/flow/triggers")["items"]
    theirs = ok(market.publisher.get("/api/workflows/flow/triggers"))["items"][0]
    ok(market.site.client().post(hook["url"], json={}))

    assert [(each["kind"], each["key"], each["enabled"]) for each in (hook, cron)] == [
        ("webhook", "installer", True),
        ("cron", "installer", True),
    ]
    assert hook["url"] != theirs["url"]
    [run] = market.get("/api/runs")["items"]
    assert (market.ended(run)["output"], run["key"]) == ("hi", "installer")
    assert market.get("/api/usage")["total"]["workflow_runs"] == 1
    assert ok(market.publisher.get("/api/runs"))["items"] == []


def test_bundled_children_are_private_and_collide_with_nothing(market):
    market.write(says("old"), "inner")
    market.write(says("new"), "inner")
    market.write(says("the subscriber's"), "inner", market.subscriber)
    both = output(value=["$.nodes.a.output", "$.nodes.b.output"])
    market.share(chain(child("a", "inner", version=1), child("b", "inner"), both))
    narrow = market.site.key("narrow", market.subscriber, policy={"workflows": ["flow"]})

    assert start(narrow)["output"] == ["old", "new"]
    assert market.run("inner")["output"] == "the subscriber's"
    assert market.listed() == ["flow", "inner"]
    assert "private" in refused(market.try_to_run("flow.inner"))
    assert code(market.subscriber.put("/api/workflows/own", json=chain(child("a", "flow.inner"))))[0] == 422
    assert ok(narrow.post("/api/workflows/flow/runs", json={"dry_run": True}))["missing"] == []
    assert market.home.dagster.definitions().get_repository_def().get_all_jobs()


def test_an_orchestrator_and_a_workflow_that_calls_itself_stay_in_the_bundle(market):
    market.write(says("done"), "worker")
    block = {"agent": "boss", "workflows": ["worker", "flow"]}
    market.release(
        {"mode": "orchestrator", "orchestrator": block, "agents": {"boss": {"instructions": "Go."}}}
    )
    ok(market.try_to_install(name="mine"))
    market.remote.model = lambda turn: (
        turn["messages"][-1]["content"] if len(turn["messages"]) > 2 else [("start_worker", {})]
    )

    assert market.run("mine")["output"]["result"] == "done"


def test_a_name_that_is_taken_is_refused(market):
    market.release(says("theirs"))
    market.write(says("ours"), by=market.subscriber)

    assert code(market.try_to_install()) == (409, "name_taken")
    ok(market.try_to_install(name="другой"))
    assert [market.run(name)["output"] for name in ("flow", "другой")] == ["ours", "theirs"]


def test_a_linked_copy_follows_each_release_and_an_open_run_keeps_its_own(market):
    market.write(says("one"), "inner")
    market.share(hooked(node("ask", "decision", question="?", outcomes=["approve"]), child("go", "inner")))
    waiting, hook = market.run(), trigger_of(market.subscriber)["url"]

    market.write(says("two"), "inner")
    assert market.copy()["release"] == 1
    assert [market.release(notes="Two")["release"], market.release()["release"]] == [2, 2]
    later = market.run()
    for run in (waiting, later):
        market.answer(run)

    assert [(run["version"], run["output"]) for run in map(market.ended, (waiting, later))] == [
        (1, "one"),
        (2, "two"),
    ]
    assert (market.copy()["notes"], trigger_of(market.subscriber)["url"]) == ("Two", hook)


def test_a_linked_copy_is_read_but_not_changed_or_published_again(market):
    market.share(says("theirs"))
    subscriber, edit = market.subscriber, {"text": json.dumps(says("ours")), "base_version": 1}

    assert "theirs" in subscriber.get("/api/workflows/flow/file").text
    for reply in (
        subscriber.put("/api/workflows/flow", json=says("ours")),
        subscriber.put("/api/drafts/flow", json=edit),
        subscriber.post("/api/drafts/flow/publish", json=edit),
        subscriber.post("/api/drafts/flow/versions", json={"text": edit["text"]}),
        subscriber.post("/api/workflows/flow/versions/1/restore"),
    ):
        assert code(reply) == (409, "linked_copy")
    assert "does not allow" in refused(subscriber.post("/api/copies/flow/detach"))
    market.write(chain(child("go", "flow")), "wrapper", subscriber)
    assert "cannot be published" in refused(subscriber.put("/api/publications/wrapper", json={}))


def test_a_detached_copy_is_the_subscribers_own_with_its_children(market):
    market.write(says("theirs"), "inner")
    market.write(says("unrelated"), "flow-inner", market.subscriber)
    market.share(hooked(child("go", "inner")), allows_detach=True)

    assert ok(market.subscriber.post("/api/copies/flow/detach"))["status"] == "detached"
    market.release(says("a later release"))

    assert market.listed() == ["flow", "flow-inner", "flow-inner-2"]
    assert market.run()["output"] == "theirs"
    market.write(says("ours"), "flow-inner-2", market.subscriber)
    run = ok(market.site.client().post(trigger_of(market.subscriber)["url"], json={}))
    assert market.ended({"id": run["run_id"]})["output"] == "ours"
    market.write(says("all ours"), by=market.subscriber)
    assert market.run()["output"] == "all ours"


def test_terms_hold_while_copies_are_linked(market):
    market.share(says("hi"), allows_detach=True)
    put = market.publisher.put

    assert code(put("/api/publications/flow", json={"allows_detach": False})) == (409, "terms_fixed")
    assert code(put("/api/publications/flow", json={"sealed": True})) == (422, "invalid_terms")


def test_an_organisation_without_the_marketplace_sees_and_shows_nothing(market):
    market.release(says("hi"))
    path, switch = f"/api/listings/{market.seller}/flow", market.site.operator.patch

    for name in (market.buyer, market.seller):
        ok(switch(f"/api/organisations/{name}", json={"capabilities": ["read"]}))
        assert market.subscriber.get(path).status_code == 404
        ok(switch(f"/api/organisations/{name}", json={"capabilities": ["read", "marketplace"]}))
    assert market.subscriber.get(path).status_code == 200


@pytest.mark.databases("postgres")
def test_a_publications_whole_life_on_postgres_is_in_both_audit_logs(home, api):
    market = Market(Site(home, api))
    market.write(says("one"), "inner")
    market.share(hooked(child("go", "inner")), sealed=True, needs_entitlement=True)
    market.release(chain(transform("copy"), child("go", "inner")))
    assert market.run()["output"] == "one"
    assert code(market.subscriber.get("/api/workflows/flow")) == (403, "sealed")
    assert market.get("/api/overview")["items"][0]["copy_of"]["sealed"]
    market.revoke()
    market.withdraw()
    ok(market.subscriber.delete("/api/copies/flow"))

    def logged(client, *kinds):
        actions = [entry["action"] for entry in ok(client.get("/api/audit"))["items"]]
        return " ".join(action for action in reversed(actions) if action.startswith(kinds))

    assert logged(market.publisher, "publication", "entitlement") == (
        "publication.release entitlement.grant publication.release entitlement.revoke publication.withdraw"
    )
    assert logged(market.subscriber, "copy") == "copy.install copy.update copy.withdraw copy.remove"
