"""A comparison with an outcome that a decision never gives is refused, and follows a renaming."""

import pytest

from agent_nodes.limits import Limits
from definitions.editing import outcome_rewrites
from definitions.problems import InvalidWorkflowError
from definitions.reader import Source
from definitions.validation import load_workflow, parse_workflow
from tests.support.building import chain, decision, each, node, transform


def after_decision(*nodes, outcomes=("go", "stop")):
    return chain(decision("ask", outcomes), *nodes, name="flow")


def condition(when):
    return node("check", "condition", when=when)


@pytest.mark.parametrize(
    ("reader", "text"),
    [
        (condition, '$.input.outcome == "go"'),
        (condition, "'go' != $.nodes['ask'].output.outcome"),
        (condition, '$.input.outcome in ["stop", "go"]'),
        (lambda text: transform("t", {"a": [text]}), "{% if nodes.ask.output.outcome == 'go' %}1{% endif %}"),
        (lambda text: transform("t", text), '{% case input.outcome %}{% when "stop", "go" %}1{% endcase %}'),
    ],
)
def test_a_comparison_follows_a_renamed_outcome_and_is_refused_if_it_is_left_behind(reader, text):
    renamed = after_decision(reader(text), outcomes=("pay", "stop"))

    [rewrite] = outcome_rewrites(renamed, {"ask": {"go": "pay"}})

    assert rewrite.text == text.replace("go", "pay")
    with pytest.raises(InvalidWorkflowError, match='compares the outcome of "ask" with "go"'):
        parse_workflow(Source.of(renamed), Limits())
    assert "ask" in load_workflow(renamed).nodes


@pytest.mark.parametrize(
    "nodes",
    [
        [condition('$.input.input.outcome == "won"')],
        [transform("t", {"outcome": "won"}), condition('$.input.outcome == "won"')],
        [transform("t", '{{ input.outcome }} is not input.outcome == "won"')],
        [node("m", "map", items="$.input.input", each=each(condition('$.input.outcome == "won"')))],
    ],
)
def test_another_field_called_outcome_may_be_compared_with_anything(nodes):
    assert outcome_rewrites(after_decision(*nodes), {"ask": {"won": "lost"}}) == []
    assert parse_workflow(Source.of(after_decision(*nodes)), Limits()).name == "flow"
