from tests.support.building import TOOLS, chain, node

ASSETS = """{ assetNodes { assetKey { path } groupName dependencyKeys { path }
  assetMaterializations(limit: 1) { runId } } }"""


def assets(server):
    """Return, by key, what each asset uses and the run that last materialized it."""
    return {
        "/".join(asset["assetKey"]["path"]): (
            {"/".join(key["path"]) for key in asset["dependencyKeys"]},
            next((each["runId"] for each in asset["assetMaterializations"]), None),
        )
        for asset in server.graphql(ASSETS)["assetNodes"]
    }


def test_a_workflow_is_downstream_of_what_it_uses_and_a_run_materializes_what_it_used(server, ui):
    server.http.put("/api/tools/shared-lookup", json={"kind": "http", "url": f"{server.remote.url}/shared"})
    server.publish(chain(), "дочерний")
    nodes = [
        node("ask", "agent", agent="helper", message="Hello"),
        node("sub", "workflow", workflow="дочерний"),
        node("look", "tool", tool="shared-lookup"),
    ]
    agents = {"helper": {"tools": ["unasked"]}}
    ui.publish(chain(*nodes, agents=agents, tools={"unasked": TOOLS["get"]}), "family")
    run = server.client.wait(server.client.start("family").id)
    ui.ended(run.id)
    ui.ended(run.children[0].id)

    found = assets(server)

    assert found["workflows/family"][0] >= {
        "agents/family/helper",
        "workflows/дочерний",
        "tools/shared-lookup",
    }
    assert found["workflows/family"][1] == run.id
    assert found["agents/family/helper"] == ({"tools/family/unasked"}, run.id)
    assert found["tools/shared-lookup"] == (set(), run.id)
    assert found["tools/family/unasked"] == (set(), None)
    assert found["workflows/дочерний"] == (set(), run.children[0].id)


def test_workflows_may_call_each_other_themselves_or_one_that_is_not_there(server, ui):
    def calling(*names):
        return chain(*(node(f"call_{name}", "workflow", workflow=name) for name in names))

    server.publish(calling("pong", "ping"), "ping")
    ui.publish(calling("ping", "unpublished"), "pong")

    found = assets(server)

    assert found["workflows/ping"][0] == {"workflows/pong"}
    assert found["workflows/pong"][0] == {"workflows/unpublished"}


def test_the_lineage_is_one_group_so_that_it_opens_unfolded(server, ui, name):
    ui.publish(chain(node("look", "tool", tool="get")), name)

    assert len({asset["groupName"] for asset in server.graphql(ASSETS)["assetNodes"]}) == 1
