import pytest
from sqlalchemy import event, select

from agent_runtime.services.workflows.catalog import find_workflows, read_overview
from agent_runtime.services.workflows.drafts import Edit, save_draft
from resources.store import locks
from resources.store.tables.journal import runs
from tests.support.building import chain, output


def overview(home, search="", cursor=None, limit=25):
    return read_overview(home.app, home.key, search=search, cursor=cursor, limit=limit)


def names(page):
    return [each.name for each in page.items]


def test_pages_hold_each_workflow_and_draft_once(home):
    for name in "ace":
        home.publish(chain(), name)
    for name, base in ("b", None), ("c", 1), ("d", None):
        save_draft(home.app, home.key, name, Edit(text="not: [yet", base_version=base))

    first = overview(home, limit=3)
    second = overview(home, cursor=first.next, limit=3)

    assert [(each.name, each.version, each.has_draft) for each in first.items + second.items] == [
        ("a", 1, False),
        ("b", None, True),
        ("c", 1, True),
        ("d", None, True),
        ("e", 1, False),
    ]
    assert second.next is None
    assert names(find_workflows(home.app, home.key)) == ["a", "c", "e"]
    assert names(find_workflows(home.app, home.key, cursor="a", limit=1)) == ["c"]


def test_a_search_takes_words_as_text_in_any_case_and_script(home):
    home.publish(chain(description="An old text."), "refunds")
    home.publish(chain(description="Pays 100% back, in Zürich."), "refunds")
    home.publish(chain(), "Счета")
    save_draft(home.app, home.key, "Черновик_1", Edit(text=""))
    wanted = {
        " ZÜRICH  fund ": ["refunds"],
        "%": ["refunds"],
        "_": ["Черновик_1"],
        "счет": ["Счета"],
        "черн": ["Черновик_1"],
        "old": [],
        "back счет": [],
    }

    assert {search: names(overview(home, search)) for search in wanted} == wanted


def test_a_workflow_comes_with_its_last_runs_and_its_triggers(home):
    signed = {"kind": "webhook", "signature": {"scheme": "github", "secret": "absent"}}
    definition = chain(output(value="$.input.needed"))
    definition["nodes"][0]["starts_on"] = [signed]
    home.publish(definition)
    started = [home.run("flow", input).id for input in [{"needed": 1}] * 5 + [{}]]

    [flow] = overview(home).items

    assert [run.id for run in flow.last_runs] == started[:0:-1]
    assert [run.status for run in flow.last_runs[:2]] == ["failed", "succeeded"]
    assert [(each.state, each.error.code) for each in flow.triggers] == [("error", "missing_secret")]


def test_the_work_of_a_page_does_not_grow_with_workflows_or_runs(home):
    home.run(chain())
    home.stop_worker()
    with home.app.store.read() as db:
        if db.dialect.name != "sqlite":
            pytest.skip("it counts the instructions of SQLite")
        run = dict(db.execute(select(runs)).mappings().one())
        pool = db.engine
    instructions = []
    event.listen(
        pool, "checkout", lambda raw, *_: raw.set_progress_handler(lambda: instructions.append(1), 1)
    )

    def work_after_adding(numbers, runs_each):
        for number in numbers:
            own = run | {"workflow_id": home.publish(chain(), f"w{number:03}").workflow_id}
            rows = [own | {"id": f"{number}-{n}", "created_at": n} for n in range(runs_each)]
            home.app.store.write(lambda db, rows=rows: db.execute(runs.insert(), rows), locks.INSTALLATION)
        instructions.clear()
        assert len(overview(home, cursor="flow", limit=3).items) == 3
        return len(instructions)

    assert work_after_adding(range(100, 104), 6) * 1.2 > work_after_adding(range(40), 60)
