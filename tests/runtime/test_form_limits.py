"""Limits of a decision's form that come from the run's data."""

import pytest

from agent_nodes.errors import DagwrightError
from tests.support.building import chain, decision, each, node

pytestmark = pytest.mark.databases("sqlite")


def review(field, **more):
    return decision(
        "review", fields={"properties": {"amount": field}}, values={"amount": "$.input.amount"}, **more
    )


@pytest.mark.parametrize("limit", ["$.input.amount", "{{ input.amount | plus: 0 }}"])
def test_a_request_for_101_cannot_be_approved_as_99999(home, limit):
    run = home.start(chain(review({"minimum": 1, "maximum": limit})), {"amount": 101})
    assert run.decision("review").limits == {"amount": "At least 1, at most 101"}
    for amount in (99_999, "99999", 101.01):
        with pytest.raises(DagwrightError, match="do not fit the form"):
            run.answer("review", "approve", fields={"amount": amount})

    run.answer("review", "approve", fields={"amount": 100})
    assert run.finished().output["fields"] == {"amount": 100}


def test_a_request_over_its_limit_can_be_rejected_but_not_approved_as_it_stands(home):
    run = home.start(chain(review({"maximum": "$.input.budget"})), {"amount": 500, "budget": 100})
    with pytest.raises(DagwrightError, match="maximum of 100"):
        run.answer("review", "approve")

    run.answer("review", "reject")
    assert run.finished().output["outcome"] == "reject"


def test_choices_come_from_data_also_in_a_nested_node(home):
    states = {"ask": {"do": each(review({"enum": "$.input.offers"})), "final": True}}
    machine = node("review", "state_machine", initial="ask", states=states)
    run = home.start(chain(machine), {"amount": 5, "offers": [5, 10]})
    with pytest.raises(DagwrightError, match=r"not one of \[5, 10\]"):
        run.answer("review", "approve", fields={"amount": 7})

    run.answer("review", "approve", fields={"amount": 10})
    assert run.finished().status == "succeeded"


def test_a_limit_that_is_missing_or_no_number_fails_the_step(home):
    home.publish(chain(review({"maximum": "$.input.budget"})))

    assert home.run("flow", {"amount": 1}).error.code == "missing_value"
    for budget in (None, "1,000", True, "1e999"):
        error = home.run("flow", {"amount": 1, "budget": budget}).error
        assert error.message.startswith('The form\'s "maximum" must be a number, but $.input.budget gave')


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ({"maximum": "$.nodes.nowhere.output"}, 'reads "nowhere"'),
        ({"maximum": "a lot"}, "not a JSON Schema"),
        ({"type": "string", "maximum": "$.input.amount"}, '"maximum" limits only the type "number"'),
    ],
)
def test_a_faulty_limit_is_refused_at_publication(home, field, message):
    with pytest.raises(DagwrightError) as refusal:
        home.publish(chain(review(field)))
    assert message in refusal.value.problems[0].message


def test_an_agent_cannot_approve_a_request_that_is_over_its_limit(home, remote):
    judged = review({"maximum": "$.input.budget"}, by={"agent": "judge"})
    home.publish(chain(judged, agents={"judge": {}}))

    remote.model = lambda _: '{"outcome": "approve"}'
    assert home.run("flow", {"amount": 500, "budget": 100}).error.code == "invalid_fields"
    remote.model = lambda _: '{"outcome": "reject"}'
    assert home.run("flow", {"amount": 500, "budget": 100}).output["outcome"] == "reject"


@pytest.mark.parametrize(
    ("amount", "outcome", "passes"),
    [(500, "approve", False), (500, "reject", True), (100, "approve", True), (None, "approve", True)],
)
def test_a_deadline_cannot_approve_a_value_that_is_over_its_limit(home, amount, outcome, passes):
    limited = review({"maximum": "$.input.budget"}, deadline_seconds=60, on_deadline=outcome)
    run = home.start(chain(limited), {"amount": amount, "budget": 100})
    assert run.decision("review").fails_at_deadline is not passes
    run.parked()
    home.pass_time(61)

    if passes:
        assert run.finished().output["outcome"] == outcome
    else:
        assert "500 is greater than the maximum of 100" in run.finished().error.message
