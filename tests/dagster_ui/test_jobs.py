import json
import keyword

import pytest
from dagster._core.definitions.utils import DISALLOWED_NAMES
from sqlalchemy import update

from definitions.workflow import DAGSTER_RESERVED_NAMES
from resources.store import locks
from resources.store.tables.catalog import versions
from tests.dagster_ui.queries import REPOSITORY
from tests.support.building import chain, node, transform
from tests.support.waiting import until
from tests.triggers.helpers import on


def ops(job):
    return {op["name"] for op in job["solids"]}


def test_a_published_workflow_is_a_job_that_follows_its_versions(ui, name):
    assert ops(ui.publish(chain(transform("old")), name)) == {"start", "old", "end"}
    assert ops(ui.publish(chain(transform("new")), name)) == {"start", "new", "end"}


def test_a_file_run_by_another_process_shows_with_its_run(server, ui, name, tmp_path):
    file = tmp_path / f"{name}.json"
    file.write_text(json.dumps(chain(variables={"remote": server.remote.url})))

    run = json.loads(server.command("run", file, "--json").stdout)

    assert ops(ui.job(name)) == {"start", "end"}
    assert ui.ended(run["id"]).steps == {"start": "SUCCESS", "end": "SUCCESS"}


def test_awkward_ids_become_ops_and_plain_ones_keep_their_names(server, ui, name):
    ids = ["output", "context", "class", "a-b", "a__b", "a_b", "é", "e", "имя", "1st", "-", "each_item"]
    mapped = node("each", "map", items=[1], each={"type": "transform", "value": 1})

    job = ui.publish(chain(*map(transform, ids), mapped), name)
    run = server.client.start(name)

    about = {op["name"]: op["definition"]["description"] for op in job["solids"]}
    renamed = {text.split("`")[1]: op for op, text in about.items() if text.startswith("The node `")}
    assert set(renamed) == {"output", "context", "class", "a-b", "a__b", "é", "имя", "-"}
    assert (renamed["output"], renamed["a-b"], renamed["é"]) == ("output_", "a_b_2", "e_2")
    assert list(ui.ended(run.id).steps.values()) == ["SUCCESS"] * (len(ids) + 5)


def test_workflows_whose_names_dagster_cannot_tell_apart_are_all_jobs(server, ui):
    for name, id in (("twin-flow", "a"), ("twin_flow", "b"), ("twin", "_c"), ("twin_", "c")):
        server.publish(chain(transform(id)), name)

    found = [ops(ui.job(job)) - {"start", "end"} for job in ("twin_flow", "twin_flow_2", "twin", "twin_")]

    assert found == [{"a"}, {"b"}, {"_c"}, {"c"}]


def test_every_name_that_dagster_refuses_is_reserved():
    assert set(DISALLOWED_NAMES) <= DAGSTER_RESERVED_NAMES | set(keyword.kwlist)


@pytest.mark.parametrize(
    "mutation",
    ["reloadWorkspace", 'reloadRepositoryLocation(repositoryLocationName: "dagwright")'],
    ids=["all", "one"],
)
def test_reloading_definitions_keeps_the_jobs(server, ui, name, mutation):
    ui.publish(chain(), name)

    [reloaded] = server.graphql(f"mutation {{ {mutation} {{ __typename }} }}").values()

    assert reloaded["__typename"] in ("Workspace", "WorkspaceLocationEntry")
    assert ops(ui.job(name)) == {"start", "end"}
    assert ops(ui.publish(chain(transform("new")), name)) == {"start", "new", "end"}


def test_the_daemons_that_the_triggers_need_are_healthy(server, name):
    def daemons():
        query = "{ instance { daemonHealth { allDaemonStatuses { daemonType required healthy } } } }"
        statuses = server.graphql(query)["instance"]["daemonHealth"]["allDaemonStatuses"]
        return {each["daemonType"]: each["healthy"] for each in statuses if each["required"]}

    server.publish(on({"kind": "event", "event": name}, {"kind": "cron", "cron": "0 0 29 2 *"}), name)

    assert until(lambda: daemons() == {"SENSOR": True, "SCHEDULER": True}, 90)


def test_the_deployment_pages_can_be_read(server):
    query = """query($repository: RepositorySelector!) { instance { info runLauncher { name } }
      repositoryOrError(repositorySelector: $repository) { ... on Repository { location { name } } } }"""

    found = server.graphql(query, repository=REPOSITORY)

    assert "Launcher" in found["instance"]["info"]
    assert found["repositoryOrError"] == {"location": {"name": "dagwright"}}


@pytest.mark.usefixtures("with_dagster")
def test_a_version_that_can_no_longer_be_loaded_hides_no_other_job(home):
    home.publish(chain(), "sound")
    broken = home.publish(chain(transform("a")), "broken")
    document = chain(node("a", "from_an_uninstalled_plugin"), name="broken")
    home.app.store.write(
        lambda db: db.execute(update(versions).where(versions.c.id == broken.id).values(document=document)),
        locks.INSTALLATION,
    )
    home.app.version.cache_clear()

    assert [job.name for job in home.dagster.definitions().jobs] == ["sound"]
