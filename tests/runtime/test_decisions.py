import pytest

from agent_runtime.services.decisions import answer_decision
from resources.store.runs import read_events
from tests.runtime.helpers import HOUR, failure, helper, refused, saying, seconds_until_due
from tests.support.building import chain, decision, graph, node, output
from tests.support.home import statuses

FORM = {
    "type": "object",
    "properties": {"subject": {"type": "string"}, "sum": {"type": "number"}},
    "required": ["subject", "sum"],
}


def routed(ask, *outcomes):
    """A decision, with an output for each of the outcomes."""
    edges = ["start > ask", *(f"ask > {outcome} ? {outcome}" for outcome in outcomes)]
    return graph([ask, *map(output, outcomes)], edges)


def test_a_decision_gives_the_outcome_who_chose_it_and_its_input(home):
    ask = decision("ask", question="Refund {{ input.sum }}?")
    run = home.start(routed(ask, "approve", "reject"), {"sum": 40})
    assert run.settled().status == "waiting"
    assert (run.decision("ask").question, run.decision("ask").outcomes) == (
        "Refund 40?",
        ["approve", "reject"],
    )

    run.answer("ask", "reject", home.add_key("ada"), comment="Too late.")

    ended = run.finished()
    assert ended.output == {
        "outcome": "reject",
        "by": {"kind": "human", "name": "ada"},
        "comment": "Too late.",
        "fields": {},
        "input": {"sum": 40},
    }
    assert (statuses(ended)["approve"], statuses(ended)["reject"]) == ("skipped", "succeeded")


def test_decisions_side_by_side_keep_their_own_answers(home):
    nodes = [decision("design", ["yes", "no"]), decision("budget", ["yes", "no"])]
    nodes += [output(value=["$.input.design.outcome", "$.input.budget.outcome"])]
    run = home.start(graph(nodes, ["start > design", "start > budget", "design > end", "budget > end"]))

    run.answer("budget", "no")
    run.answer("design", "yes")

    assert run.finished().output == ["yes", "no"]


def test_an_unknown_outcome_is_refused_and_the_first_valid_answer_wins(home):
    run = home.start(chain(decision("ask")))
    asked = run.decision("ask")

    with refused("unknown_outcome") as refusal:
        run.answer("ask", "aprove")
    run.answer("ask", "reject")
    with refused("already_decided"):
        answer_decision(home.app, home.add_key("ada"), asked.id, "approve")

    assert 'Did you mean "approve"?' in refusal.value.message
    assert run.finished().output["outcome"] == "reject"


def test_a_run_no_longer_reads_as_waiting_when_the_answer_returns(home):
    run = home.start(chain(decision("ask")))
    run.parked()
    home.stop_worker()

    run.answer("ask", "approve")

    assert run.read().status == "running"
    home.start_worker()
    assert run.finished().status == "succeeded"


def test_a_form_is_filled_in_and_untouched_values_come_back(home):
    ask = decision("ask", fields=FORM, values={"subject": "Re: {{ input }}", "sum": 40})
    run = home.start(chain(ask), "tea")
    assert (run.decision("ask").fields, run.decision("ask").values) == (
        FORM,
        {"subject": "Re: tea", "sum": 40},
    )

    run.answer("ask", "approve", fields={"sum": 0})

    assert run.finished().output["fields"] == {"subject": "Re: tea", "sum": 0}


def test_fields_that_do_not_fit_the_form_leave_the_decision_open(home):
    run = home.start(chain(decision("ask", fields=FORM, values={"subject": "Tea"})))

    for fields in ({}, {"sum": "forty"}):
        with refused("invalid_fields"):
            run.answer("ask", "approve", fields=fields)

    assert run.decision("ask").answers == []


def test_a_question_for_any_person_is_not_for_a_programs_key(home):
    run = home.start(chain(decision("ask")))

    with refused("forbidden"):
        run.answer("ask", "approve", home.add_key("robot", is_person=False))

    assert run.decision("ask").answers == []


def test_only_the_people_named_may_answer_and_a_name_may_be_a_mapping(home):
    run = home.start(chain(decision("ask", by={"humans": ["ada", "$.input.boss"]})), {"boss": "bo"})

    for key in (home.key, home.add_key("cy"), home.add_key("ada", is_person=False)):
        with refused("forbidden"):
            run.answer("ask", "approve", key)
    run.answer("ask", "approve", home.add_key("bo"))

    assert run.finished().output["by"] == {"kind": "human", "name": "bo"}


def test_only_the_key_named_may_answer(home):
    run = home.start(chain(decision("ask", by={"key": "{{ input }}-bot"})), "billing")

    with refused("forbidden"):
        run.answer("ask", "approve")
    run.answer("ask", "approve", home.add_key("billing-bot", is_person=False))

    assert run.finished().output["by"] == {"kind": "key", "name": "billing-bot"}


def test_a_mapping_that_names_nobody_does_not_open_the_decision_to_everybody(home):
    home.publish(chain(decision("ask", by={"humans": "$.input"})))

    failures = {failure(home.run("flow", names)) for names in ([], "", None, [" "])}

    assert failures == {("failed", "type_mismatch", "ask")}


def test_a_quorum_needs_that_many_people_to_agree(home):
    ada, bo, cy = map(home.add_key, ("ada", "bo", "cy"))
    run = home.start(chain(decision("ask", quorum=2)))

    run.answer("ask", "approve", ada)
    with refused("already_answered"):
        run.answer("ask", "approve", ada)
    run.answer("ask", "reject", bo)
    assert run.settled().status == "waiting"
    run.answer("ask", "approve", cy)

    assert run.finished().output["outcome"] == "approve"
    (record,) = run.decisions("answered")
    assert [(each.by.name, each.outcome) for each in record.answers] == [
        ("ada", "approve"),
        ("bo", "reject"),
        ("cy", "approve"),
    ]


def test_a_quorum_that_can_no_longer_be_reached_fails_the_step(home):
    run = home.start(chain(decision("ask", quorum=2, by={"humans": ["ada", "bo"]})))

    run.answer("ask", "approve", home.add_key("ada"))
    run.answer("ask", "reject", home.add_key("bo"))

    assert failure(run.finished()) == ("failed", "no_quorum", "ask")


def test_at_the_deadline_the_outcome_is_on_deadline(home):
    ask = decision("ask", deadline_seconds=HOUR, on_deadline="reject", values={"sum": 40})
    run = home.start(routed(ask, "approve", "reject"))
    assert seconds_until_due(run) == HOUR

    home.pass_time(HOUR)

    given = run.finished().output
    assert (given["outcome"], given["by"]["kind"], given["fields"]) == ("reject", "deadline", {"sum": 40})
    with home.app.store.read() as db:
        logged = [event.data["message"] for event in read_events(db, run.id, 0, 100) if event.kind == "log"]
    assert logged == ['The deadline passed, so the outcome is "reject".']


def test_a_deadline_takes_only_the_edges_that_name_timeout(home):
    nodes = [decision("ask", deadline_seconds=HOUR), node("longer", "wait", seconds=2 * HOUR)]
    nodes += [output("approved"), output("answered"), output("late", value="$.input.ask.outcome")]
    edges = ["start > ask", "start > longer", "ask > approved ? approve", "ask > answered"]
    run = home.start(graph(nodes, [*edges, "ask > late ? timeout", "longer > late"]))
    run.parked()

    home.pass_time(HOUR)
    assert seconds_until_due(run) == HOUR
    assert run.decisions() == []
    home.pass_time(HOUR)

    ended = run.finished()
    assert ended.output == "timeout"
    assert (statuses(ended)["approved"], statuses(ended)["answered"]) == ("skipped", "skipped")


def test_a_deadline_that_leads_nowhere_fails_the_step(home):
    run = home.start(chain(decision("ask", deadline_seconds=HOUR)))
    run.parked()

    home.pass_time(HOUR)

    assert failure(run.finished()) == ("failed", "deadline_passed", "ask")
    assert [each.status for each in run.decisions(None)] == ["expired"]


def test_an_agents_answer_is_marked_as_such_and_its_turn_can_be_read_back(home, remote):
    remote.model = saying('{"comment": "Within policy.", "outcome": "approve"}')
    run = home.start(chain(decision("ask", by={"agent": "helper"}), agents=helper()))

    given = run.finished().output

    assert (given["outcome"], given["comment"]) == ("approve", "Within policy.")
    assert given["by"] == {"kind": "agent", "name": "helper"}
    (turn,) = [call for call in run.calls("ask") if call.kind == "model"]
    assert turn.request["messages"][0]["text"] == "ask?"
    assert "Within policy." in turn.result["message"]["text"]
    assert [each.answers[0].by.kind for each in run.decisions("answered")] == ["agent"]


def test_an_agents_answer_is_always_one_of_the_outcomes(home, remote):
    remote.model = lambda request: '{"outcome": "perhaps"}'

    run = home.run(chain(decision("ask", by={"agent": "helper"}), agents=helper()))

    assert failure(run) == ("failed", "invalid_output", "ask")


@pytest.mark.parametrize(
    "form",
    [FORM, {"$defs": {"money": {"type": "number"}}, "properties": {"sum": {"$ref": "#/$defs/money"}}}],
    ids=["plain", "with a reference"],
)
def test_an_agent_fills_in_the_form(home, remote, form):
    remote.model = lambda request: '{"outcome": "approve", "fields": {"subject": "Tea", "sum": 30}}'
    ask = decision("ask", by={"agent": "helper"}, fields=form, values={"sum": 40, "kept": True})

    run = home.run(chain(ask, agents=helper()))

    assert run.error is None
    assert run.output["fields"] == {"subject": "Tea", "sum": 30, "kept": True}
