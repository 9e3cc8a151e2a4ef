"""With the demo's scripted model, and with a real one so small that only the shape of its answers counts."""

import pytest

from agent_nodes.limits import Limits
from agent_nodes.schemas import violations
from dagwright.demo import EXAMPLES, scripted_model
from definitions.reader import read_source
from resources.store import locks
from resources.store.library import put_entry
from tests.agents.cast import journaled
from tests.support.llama import llama_server
from tests.support.waiting import until


def example(name):
    return read_source((EXAMPLES / f"{name}.yaml").read_bytes(), Limits()).checked()


def start(home, name, model):
    definition = example(name)
    home.app.store.write(
        lambda db: put_entry(db, home.key.organisation_id, "model", "chosen", model, 0), locks.INSTALLATION
    )
    for agent in definition["agents"].values():
        agent["model"] = "chosen"
    definition["variables"] = definition.get("variables", {}) | {"crm": home.remote.url}
    assert home.publish(definition, name).workflow.warnings == ()
    return home.start(name, definition["input_schema"]["examples"][0])


@pytest.fixture(scope="module")
def scripted():
    return scripted_model(Limits()).model_dump(mode="json", exclude_unset=True)


@pytest.fixture(scope="module")
def smol():
    with llama_server() as base_url:
        yield {"model": "smollm2:135m", "base_url": base_url}


def test_a_person_edits_the_text_that_the_critic_accepted(home, scripted):
    run = start(home, "writer-critic", scripted)

    assert "between 8 and 12" in run.decision("polish").values["text"]
    run.answer("polish", "publish", fields={"text": "Open on Sundays, 8 to 12."})

    assert run.finished().output == {"text": "Open on Sundays, 8 to 12.", "approved_by": home.key.name}
    assert journaled(run) == ["writer", "critic", "writer", "critic"]


def test_a_person_sends_the_text_back_to_the_writer_with_advice(home, scripted):
    run = start(home, "writer-critic", scripted)

    run.answer("polish", "rewrite", comment="Mention the rye.")
    run.answer("polish", "publish")

    assert "between 8 and 12" in run.finished().output["text"]
    assert "Mention the rye." in str([call.request for call in run.calls() if call.kind == "model"][4])


def test_the_panel_hears_both_advisers(home, scripted):
    run = start(home, "panel", scripted)

    assert run.finished().output["summary"] == {"verdict": "try"}
    assert journaled(run) == ["chair", "optimist", "chair", "sceptic", "chair", "secretary"]


def test_the_orchestrator_asks_both_specialists(home, remote, scripted):
    output = start(home, "orchestrator", scripted).finished().output

    assert output["result"] == "[scripted] Refund the second payment today."
    assert [one["result"] for one in output["delegations"]] == ["This is urgent.", "A refund is due."]
    assert remote.paths == ["customers/42"]


def finished_slowly(run):
    until(lambda: not run.record().is_open, seconds=150)
    document = run.read()
    assert document.error is None
    return document


@pytest.mark.real_model
def test_the_panel_runs_on_a_real_model(home, smol):
    run = start(home, "panel", smol)

    output = finished_slowly(run).output
    assert not violations(output["summary"], example("panel")["agents"]["secretary"]["output_schema"])
    assert 1 <= len(output["transcript"]) <= 3
    assert {said["agent"] for said in output["transcript"]} <= {"optimist", "sceptic"}
    assert journaled(run)[0] == "chair"


@pytest.mark.real_model
def test_the_orchestrator_runs_on_a_real_model(home, smol):
    run = start(home, "orchestrator", smol)

    output, cast = finished_slowly(run).output, example("orchestrator")["agents"]
    assert output["result"].strip()
    assert output["delegations"]
    assert not any(
        violations(one["result"], cast[one["agent"]]["output_schema"]) for one in output["delegations"]
    )
