from agent_nodes.schemas import violations
from tests.support.building import chain, node, transform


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
