import hashlib

import pytest

from agent_nodes.errors import DagwrightError
from tests.runtime.helpers import child, mapped, refused
from tests.support.building import call, chain, decision, edge, graph, node, output, prompt, transform
from tests.support.home import statuses


def assert_exceeded(run, node, setting):
    assert (run.status, run.error.code, run.error.node) == ("failed", "limit_exceeded", node)
    assert setting in run.error.message


def nested(depth):
    return [nested(depth - 1)] if depth else 0


def test_a_20_mb_output_crosses_a_wait_intact(home):
    page = "".join(hashlib.sha256(bytes([number])).hexdigest() for number in range(160)) + "é"
    big = transform("big", "{% for n in (1..2048) %}{{ input }}{% endfor %}")
    nodes = [big, decision("ask"), output(value="$.nodes.big.output")]
    edges = ["start > big", edge("big > ask", data_mapping={}), "ask > end"]
    run = home.start(graph(nodes, edges), page)
    run.decision("ask")
    run.parked()

    run.answer("ask", "approve")

    is_intact = run.finished().output == page * 2048
    assert is_intact
    assert len(page) * 2048 > 20 * 1024 * 1024


def test_an_input_that_is_too_large_or_too_deep_starts_no_run(home):
    home.publish(chain())

    with refused("limit_exceeded") as large:
        home.start("flow", "x" * (32 * 1024 * 1024 + 1))
    with refused("limit_exceeded") as deep:
        home.start("flow", nested(101))

    assert "DAGWRIGHT_MAX_VALUE_BYTES" in large.value.message
    assert "DAGWRIGHT_MAX_VALUE_DEPTH" in deep.value.message


def test_a_value_may_be_nested_100_deep_and_no_step_may_deepen_it(home):
    assert home.run(chain(transform("copy")), nested(100)).output == nested(100)
    assert_exceeded(home.run(chain(transform("wrap", ["$.input"])), nested(100)), "wrap", "MAX_VALUE_DEPTH")


@pytest.mark.settings(max_value_bytes=1_000)
def test_an_output_a_joined_input_or_a_reply_that_is_too_large_fails_its_step(home, remote):
    text = "x" * 600
    remote.model = lambda request: text * 2
    joined = graph([transform("a"), output()], ["start > a", "a > end", "start > end"])
    twice = {"twice": {"kind": "http", "url": "{{ vars.remote }}/{{ input }}{{ input }}"}}

    for definition, node_id in [
        (chain(transform("double", ["$.input", "$.input"])), "double"),
        (chain(mapped("all", transform("item", "$.run.input"), [1, 2])), "all"),
        (joined, "end"),
        (chain(call("fetch", "twice"), tools=twice), "fetch"),
        (chain(prompt("ask")), "ask"),
    ]:
        assert_exceeded(home.run(definition, text), node_id, "MAX_VALUE_BYTES")


def test_a_map_of_over_10_000_items_fails_before_any_starts(home):
    run = home.run(chain(mapped("all", transform("item"))), [0] * 10_001)

    assert_exceeded(run, "all", "10,000 (DAGWRIGHT_MAX_MAP_ITEMS)")
    assert list(statuses(run)) == ["start", "all"]


@pytest.mark.settings(max_map_items=3)
def test_a_map_may_have_as_many_items_as_the_limit(home):
    assert home.run(chain(mapped("all", transform("item"))), [1, 2, 3]).output == [1, 2, 3]


def test_child_runs_go_8_deep(home):
    run = home.start(chain(child("again", "flow")))

    assert_exceeded(run.finished(), "again", "DAGWRIGHT_MAX_CHILD_DEPTH")
    depth = 0
    while children := run.children():
        (run,), depth = children, depth + 1
    assert depth == 8


@pytest.mark.settings(max_template_iterations=1_000, max_match_seconds=0.05)
def test_a_runaway_template_or_pattern_fails_its_step(home):
    loop = transform("loop", "{% for n in (1..input) %}.{% endfor %}")
    check = node("check", "condition", when="$.input matches '^(a|a)+$'")

    assert_exceeded(home.run(chain(loop), 1_001), "loop", "MAX_TEMPLATE_ITERATIONS")
    assert_exceeded(home.run(chain(check), "a" * 60 + "!"), "check", "MAX_MATCH_SECONDS")


@pytest.mark.settings(max_nodes=3, max_definition_bytes=2_000)
def test_a_definition_that_is_too_large_is_not_published(home):
    for definition, setting in [
        (chain(transform("a"), transform("b")), "DAGWRIGHT_MAX_NODES"),
        (chain(transform("a", "x" * 2_000)), "DAGWRIGHT_MAX_DEFINITION_BYTES"),
    ]:
        with pytest.raises(DagwrightError, match=setting):
            home.publish(definition)


@pytest.mark.settings(max_active_runs=1)
def test_a_parent_does_not_keep_its_child_from_the_only_place(home):
    home.publish(chain(), "helper")

    assert home.run(chain(child("helper")), "through").output == "through"
