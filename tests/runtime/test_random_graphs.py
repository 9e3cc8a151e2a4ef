"""Random workflows give the same result in the reference evaluator, the worker and Dagster's own executor."""

import json
import random
from collections import Counter
from contextlib import contextmanager

import pytest

from tests.runtime.dagster_log import assert_dagster_agrees, histories
from tests.runtime.random_graphs import INPUT, random_workflow
from tests.runtime.reference import evaluate
from tests.support.home import Run, label, statuses, steps

pytestmark = pytest.mark.usefixtures("with_dagster")

SEEDS = range(80)
SEEDS_FOR_DAGSTERS_EXECUTOR = range(20)
SEEDS_WITH_EARLY_MERGES = range(1_000, 1_030)


@contextmanager
def naming(seed, definition):
    try:
        yield
    except Exception as error:
        error.add_note(f"Seed {seed}: {json.dumps(definition, ensure_ascii=False)}")
        raise


def comparable(value):
    """As JSON, because in Python False == 0, and with only the code of each error."""

    def without_messages(part):
        return {"code": part["code"]} if {"code", "message"} <= part.keys() else part

    return json.dumps(json.loads(json.dumps(value), object_hook=without_messages), sort_keys=True)


def assert_as_expected(run, definition):
    expected = evaluate(definition, INPUT)
    failed = bool(expected.unhandled)
    assert run.status == ("failed" if failed else "succeeded"), run.error
    assert comparable(run.output) == comparable(None if failed else expected.output)

    # Which other branches and items got how far before a failure is a matter of timing.
    for name, step in steps(run).items():
        wanted = expected.steps[name]
        may_be_cut_short = failed or (step.item is not None and expected.steps[step.node].status == "failed")
        if not (may_be_cut_short and step.status == "cancelled"):
            assert (name, step.status, step.error and step.error.code) == (name, wanted.status, wanted.code)
            assert comparable([step.input, step.output]) == comparable([wanted.input, wanted.output]), name
    if failed:
        assert run.error.node in expected.unhandled
        assert run.error.code == expected.steps[run.error.node].code
        began = {step.node for step in run.steps if step.started_at}
        assert not began & {
            edge["target"] for edge in definition["edges"] if edge["source"] == run.error.node
        }
    else:
        missing = expected.steps.keys() - statuses(run).keys()
        assert all(expected.steps[name.partition("[")[0]].status == "failed" for name in missing), missing


def start_all(home, seeds, **options):
    definitions = {seed: random_workflow(seed, **options) for seed in seeds}
    for seed, definition in definitions.items():
        with naming(seed, definition):
            home.publish(definition, f"seed-{seed}")
    return [(seed, definition, home.start(f"seed-{seed}", INPUT)) for seed, definition in definitions.items()]


def test_the_seeds_cover_every_way_in_which_a_step_or_a_run_ends():
    expected = [evaluate(random_workflow(seed), INPUT) for seed in SEEDS]
    ends = Counter(step.code or step.status for each in expected for step in each.steps.values())

    assert ends.keys() >= {"succeeded", "skipped", "missing_value", "key_conflict", "not_a_list"}
    assert ends["succeeded"] > ends["skipped"]
    assert 0.15 < sum(bool(each.unhandled) for each in expected) / len(expected) < 0.5


def test_the_worker_agrees_with_the_reference_and_dagsters_log_with_the_journal(home, database):
    for seed, definition, run in start_all(home, SEEDS[:20] if database else SEEDS):
        with naming(seed, definition):
            assert_as_expected(run.finished(), definition)
            assert_dagster_agrees(run)


@pytest.mark.databases("sqlite")
def test_a_restart_from_any_step_comes_to_the_same_end(home):
    restarts = []
    for seed, definition, run in start_all(home, SEEDS[:20]):
        began = [step.node for step in run.finished().steps if step.started_at]
        restarts.append((seed, definition, run.restart(random.Random(seed).choice(began))))

    for seed, definition, run in restarts:
        with naming(seed, definition):
            assert_as_expected(run.finished(), definition)
            assert_dagster_agrees(run)


@pytest.mark.databases("sqlite")
def test_dagsters_own_executor_agrees_with_the_reference(home):
    for seed in SEEDS_FOR_DAGSTERS_EXECUTOR:
        definition = random_workflow(seed)
        with naming(seed, definition):
            compiled = home.dagster.compiled(home.publish(definition, f"seed-{seed}"))
            config = {"resources": {"workflow": {"config": {"input": INPUT}}}}
            config["loggers"] = {"console": {"config": {"log_level": "CRITICAL"}}}

            result = compiled.job.execute_in_process(config, raise_on_error=False)

            run = Run(home, result.run_id).read()
            assert_as_expected(run, definition)
            assert result.success == (run.status == "succeeded")
            happened = histories(result.all_events)
            if result.success:
                for step in (step for step in run.steps if step.item is None):
                    wanted = ["skip"] if step.status == "skipped" else ["start", "success"]
                    ops = compiled.ops[step.node]
                    assert (happened[ops.first], happened[ops.last]) == (wanted, wanted), label(step)
            else:
                failures = [key for key, history in happened.items() if "failure" in history]
                assert failures == [compiled.ops[run.error.node].last]


def test_with_early_merges_every_node_still_ends_once_and_dagsters_log_agrees(home):
    for seed, definition, run in start_all(home, SEEDS_WITH_EARLY_MERGES, early_merges=True):
        with naming(seed, definition):
            ended = run.finished()
            assert not {"running", "waiting"} & set(statuses(ended).values())
            assert max(step.attempts for step in ended.steps) == 1
            if ended.status == "succeeded":
                assert {node["id"] for node in definition["nodes"]} <= statuses(ended).keys()
            assert_dagster_agrees(run)
