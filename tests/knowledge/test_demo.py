import pytest

from agent_runtime.engine.citations import read_cited
from agent_runtime.services.knowledge import describe_base
from agent_runtime.services.runs import list_runs
from dagwright import demo
from tests.access.site import ok
from tests.support.waiting import until


@pytest.mark.settings(model=None, model_base_url=None)
def test_the_demos_chat_cites_the_manual_and_says_that_it_is_scripted(site, home):
    ok(
        site.operator.put(
            "/api/models/default", content=(demo.EXAMPLES / "support/scripted-model.yaml").read_text()
        )
    )
    demo.set_up(home.app, home.remote.url)
    demo.add_manual(home.app)
    until(lambda: list_runs(home.app, home.key, workflow="index-the-manual", status="succeeded").items, 120)
    demo.add_manual(home.app)

    run = home.run(demo.CHAT, {"text": "How do I back up a home?"})

    with home.app.store.read() as db:
        sources = read_cited(db, run.id, run.output)
    assert run.output.startswith("[scripted]")
    assert "how-to/back-up-and-restore.md" in [each.document for each in sources]
    assert describe_base(home.app, home.key, "manual").failed == 0
    assert len(list_runs(home.app, home.key, workflow="index-the-manual").items) == 1
    assert "/chat/" in demo.directions(home.app)
