"""What a plugin may rely on."""

import pytest

from agent_runtime.services.connections import put_connection
from agent_runtime.services.library import put_library_entry
from agent_runtime.services.triggers import list_triggers
from definitions.reader import Source
from tests.extending.manual import ROOT
from tests.network.test_organisations_in_reach import as_customer, as_key_for
from tests.support.building import chain, node
from tests.support.triggers import listening
from tests.support.waiting import until

ENTRY_POINTS = """\
[dagwright.nodes]
errand = tests.extending.outsider:Errand
[dagwright.tools]
echo = tests.extending.outsider:Echo
probe = dagwright_uptime.probe:Probe
[dagwright.triggers]
outage = dagwright_uptime.outage:Outage
[dagwright.connections]
pager = tests.extending.outsider:Pager
"""


@pytest.fixture(autouse=True)
def installed(install, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples" / "plugin")
    install(ENTRY_POINTS)


def test_a_node_reaches_models_people_channels_tools_and_children(home, remote):
    echo = {"kind": "echo", "connection": "desk", "text": "{{ input.to }} {{ secrets.word }}"}
    home.set_secret("word", "swordfish")
    put_connection(home.app, home.key, "desk", Source.of({"kind": "pager", "token": "hunter2"}))
    put_library_entry(home.app, home.key, "tool", "say", Source.of(echo))
    home.publish(chain(), "child")

    errand = node("do", "errand", tool="say", workflow="child", connection="desk", topic="$.input")
    run = home.start(chain(errand), "Tea?")
    run.answer("do", "go")

    echoed = [{"to": "Lin"}, "Lin [secret word]", {"last": "go"}]
    assert run.finished().output == ["Tea?", [], {"paged": ["ada"]}, echoed, "down"]
    assert len(remote.turns) == 1


@pytest.mark.settings(call_timeout_seconds=0.2)
def test_a_send_with_no_time_limit_of_its_own_gets_the_default_deadline(home):
    put_connection(home.app, home.key, "desk", Source.of({"kind": "pager", "token": "hunter2"}))

    error = home.run(chain(node("page", "send", connection="desk", to="nobody", text="Tea?"))).error

    assert (error.code, error.outcome_unknown) == ("timeout", True)


@pytest.mark.parametrize(
    ("confine", "code"),
    [(as_customer, "forbidden_address"), (lambda home: as_key_for(home, "localhost"), "forbidden_host")],
)
def test_the_http_client_keeps_a_tool_and_a_trigger_within_reach(home, remote, confine, code):
    confine(home)
    definition = chain(
        node("look", "tool", tool="site"), tools={"site": {"kind": "probe", "url": remote.url}}
    )
    definition["nodes"][0]["starts_on"] = [{"kind": "outage", "url": remote.url}]

    run = home.run(definition)
    with listening(home):
        error = until(lambda: list_triggers(home.app, home.key, "flow")[0].error)

    assert (run.error.code, error.code, remote.requests) == (code, code, [])
