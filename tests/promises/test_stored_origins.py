"""The secrets of a home that had no lists of origins go on to where they went, and nowhere else."""

from sqlalchemy import delete

from agent_runtime.engine.intake import Start, start_run
from agent_runtime.services.app import open_app
from agent_runtime.services.secret_origins import list_origins, remove_origin
from agent_runtime.services.workflows.publishing import check_workflow, store_version
from definitions.reader import Source
from resources.store import locks
from resources.store.home import put_fact
from resources.store.tables.catalog import origin_requests, secret_origins
from tests.promises.stored_home import HOMES, MADE_AT, HomeAt, unpack
from tests.support.building import call, chain, decision


def listed(app):
    return [(each.secret, each.to, each.status) for each in list_origins(app, app.operator())]


def test_the_released_homes_lists_are_filled_once_from_its_published_versions(tmp_path, remote):
    unpack(HOMES / "0.1.0", tmp_path)
    service = "{{ secrets.service }}"

    with HomeAt(MADE_AT + 3_600, tmp_path, remote) as home:
        assert listed(home.app) == [("service", service, "approved"), ("token", service, "approved")]
        remove_origin(home.app, home.key, "token", service)
    with open_app(home.app.settings) as app:
        assert listed(app) == [("service", service, "approved")]


def test_a_version_that_was_never_published_counts_only_while_a_run_needs_it(home):
    def stored(name):
        tool = {"kind": "http", "url": f"https://{name}.example/", "query": {"key": "$.secrets.token"}}
        source = Source.of(chain(decision("ask"), call("send", "send"), tools={"send": tool}))
        checked = check_workflow(home.app, home.key, source, name=name)
        return store_version(home.app, home.key, checked, publish=False)

    def forget_the_lists(db):
        db.execute(delete(secret_origins))
        db.execute(delete(origin_requests))
        put_fact(db, "origins_to_fill", "")

    home.set_secret("token", "s3cret-value")
    stored("tried")
    start_run(home.app, home.key, Start(stored("open"), {}, "manual", {}, {"child": stored("child").number}))
    home.app.store.write(forget_the_lists, locks.INSTALLATION)

    with open_app(home.app.settings) as app:
        assert [to for _, to, _ in listed(app)] == ["https://child.example", "https://open.example"]
