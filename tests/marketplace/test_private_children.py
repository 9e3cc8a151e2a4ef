"""Private children over REST, in an organisation that is not the operator's, and in the marketplace."""

import json

from tests.access.site import ok, start
from tests.marketplace.market import code
from tests.support.building import chain, node, output, transform


def starting(name, **fields):
    return chain(node("inner", "workflow", workflow=name), **fields)


def test_only_its_file_starts_one_and_a_key_needs_only_the_files_name(market):
    market.write(starting("body", workflows={"body": chain(output(value="inside"))}), by=market.subscriber)
    caller = market.site.key("caller", market.subscriber, policy={"workflows": ["flow"]})

    run = start(caller)

    assert run["output"] == "inside"
    assert market.listed() == ["flow"]
    assert [market.try_to_run(name).status_code for name in ("body", "flow.body")] == [404, 404]
    assert [each["id"] for each in market.get("/api/runs?workflow=flow")["items"]] == [run["id"]]
    [inner] = market.get(f"/api/runs?parent_id={run['id']}")["items"]
    assert (inner["workflow"], inner["private_child"]) == ("flow", "body")


def test_a_builder_cannot_put_an_operators_tool_in_one(market):
    body = chain(tools={"local": {"kind": "python", "function": "tools.py:run"}})

    reply = market.publisher.put("/api/workflows/flow", json=starting("body", workflows={"body": body}))

    assert reply.status_code == 403
    warnings = market.write(starting("body", workflows={"body": body}), by=market.site.operator)["warnings"]
    assert [each["field"] for each in warnings] == ["workflows.body.tools.local.function"]


def test_a_sealed_copy_runs_them_shows_nothing_of_them_and_declares_their_needs(market):
    market.set_secret("token", "of the subscriber")
    tools = {"crm": {"kind": "http", "url": "{{ vars.remote }}/crm", "headers": {"K": "{{ secrets.token }}"}}}
    look = node("look", "tool", tool="crm", notes="zq7marker")
    body = chain(look, output(value="$.vars.said"), tools=tools)
    inner = node("inner", "workflow", workflow="body")
    market.share(chain(transform("say", set={"said": "hello"}), inner, workflows={"body": body}), sealed=True)

    run = market.run()

    assert (run["output"], market.listing()["needs"]["secrets"]) == ("hello", ["token"])
    child = f"/api/runs/{run['children'][0]['id']}"
    assert "zq7marker" not in json.dumps([market.get(child), market.subscriber.get(f"{child}/graph").text])
    assert code(market.try_to_run(variables={"said": "bye"}))[0] == 403


def test_a_workflow_that_a_private_child_starts_is_bundled_and_survives_detaching(market):
    market.write(chain(output(value="outside")), "helper")
    market.share(starting("body", workflows={"body": starting("helper")}), allows_detach=True)
    assert market.run()["output"] == "outside"

    ok(market.subscriber.post("/api/copies/flow/detach"))

    assert (market.run()["output"], market.listed()) == ("outside", ["flow", "flow-helper"])
