from agent_runtime.services.run_views import list_log
from resources.store.paging import Span
from tests.runtime.helpers import agent, helper, put_in_library, saying
from tests.runtime.test_agents import APPROVAL, publish_approval
from tests.support.building import chain


def test_a_cut_result_stays_whole_in_the_journal_and_its_turn_replays_after_a_wait(home, remote):
    put_in_library(home, "model", "small", model="small", base_url=f"{remote.url}/v1", context_tokens=2_000)
    publish_approval(home)
    remote.model = saying([("page", {})], [("approval", {})], "Done.")
    page = {"kind": "http", "method": "POST", "url": f"{remote.url}/page", "body": {"text": "x" * 20_000}}
    agents = helper("page", "approval", model="small")
    run = home.start(chain(agent(), agents=agents, tools=APPROVAL | {"page": page}))

    run.parked()
    run.answer("ask", "approve")

    assert run.finished().output == "Done."
    assert len(remote.turns) == 3
    assert "This result was cut" in remote.turns[2]["messages"][2]["content"]
    assert [call.result["body"] for call in run.calls() if call.kind == "tool" and call.result] == [
        page["body"]
    ]
    log = list_log(home.app, home.key, run.id, Span(0, 10), only_messages=True)
    assert "tool results were cut to 5,0" in log.model_dump_json()
