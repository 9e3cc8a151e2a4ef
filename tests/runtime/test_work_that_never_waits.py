import pytest

from agent_nodes.expressions import offload
from agent_nodes.schemas import violations
from tests.support.building import chain, graph, node, output, transform
from tests.support.home import steps

SLOW = {
    "template": (
        transform("slow", "{% for n in (1..999999) %}{{ n | times: 0 | plus: 1 }}{% endfor %}"),
        "MAX_TEMPLATE_SECONDS",
    ),
    "path": (transform("slow", "$.input[?$.input[?$.input[?@ < 0]]]"), "MAX_TEMPLATE_SECONDS"),
    "matches": (
        node("slow", "condition", when=f"'{'a' * 90}!' matches '^(a|aa)+(?<!b)$'"),
        "MAX_MATCH_SECONDS",
    ),
}


def test_a_state_machine_that_only_computes_is_stopped_by_its_timeout(home):
    spin = {"do": {"type": "transform", "value": 1}, "transitions": [{"to": "spin"}]}
    states = {"spin": spin, "never": {"final": True}}
    machine = node("loop", "state_machine", initial="spin", states=states, max_transitions=10**9)

    assert home.run(chain(machine | {"timeout_seconds": 0.2})).error.code == "timeout"


def test_a_slow_template_is_stopped_by_its_steps_timeout(home):
    slow = (
        "{% for a in (1..900) %}{% for b in (1..900) %}{{ b | plus: a | times: 0 }}{% endfor %}{% endfor %}"
    )

    assert home.run(chain(transform("slow", slow, timeout_seconds=0.02))).error.code == "timeout"


def test_a_pattern_that_would_take_for_ever_is_given_up():
    endless, text = r"^(a|aa)+(?<!b)\1$", "a" * 90 + "!"

    assert "took longer" in violations(text, {"pattern": endless})[0]
    assert "took longer" in violations({text: 1}, {"patternProperties": {endless: True}})[0]


def test_patterns_still_say_what_fits():
    schema = {"patternProperties": {"^n_": {"pattern": "^[0-9]+$"}}, "additionalProperties": False}

    assert violations({"n_a": "12"}, schema) == []
    assert len(violations({"n_a": "x", "other": "1"}, schema)) == 2


@pytest.mark.parametrize(("slow", "limit"), SLOW.values(), ids=SLOW)
@pytest.mark.settings(max_template_seconds=0.2, max_match_seconds=0.2)
def test_other_steps_go_on_during_a_slow_expression(home, slow, limit):
    nodes = [slow, transform("quick"), transform("after"), output()]
    edges = ["start > slow", "start > quick", "quick > after", "after > end"]

    run = home.run(graph(nodes, edges), list(range(1_000)))

    assert limit in run.error.message
    assert steps(run)["after"].ended_at < steps(run)["slow"].ended_at


def test_an_expression_that_moves_to_a_thread_gives_its_value(home, monkeypatch):
    monkeypatch.setattr(offload, "ON_THE_LOOP_SECONDS", 1e-9)
    value = {"text": "{% for n in (1..3) %}{{ n }}{% endfor %}", "found": "$.input[?match(@, 'b+')]"}

    assert home.run(chain(transform("a", value)), ["a", "bb"]).output == {"text": "123", "found": ["bb"]}
