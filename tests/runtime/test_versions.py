from agent_runtime.engine.intake import Start, start_run
from resources.store.occurrences import Occurrence
from tests.runtime.helpers import agent, child, put_in_library, refused
from tests.support.building import call, chain, decision, output
from tests.support.home import Run


def giving(value, *before):
    return chain(*before, output(value=value))


def test_the_same_content_is_the_same_version(home):
    reordered = dict(reversed(giving("one").items()))

    numbers = [home.publish(each).number for each in (giving("one"), reordered, giving("two"))]

    assert numbers == [1, 1, 2]


def test_a_run_takes_the_version_that_was_published_last(home):
    for value in ("one", "two", "one"):
        home.publish(giving(value))

    assert home.run("flow").output == "one"


def test_a_run_stays_on_the_version_it_began_with(home):
    run = home.start(giving("old", decision("ask")))
    run.parked()
    home.publish(giving("new"))

    run.answer("ask", "approve")

    assert (run.finished().output, run.read().version) == ("old", 1)


def test_a_child_is_the_newest_version_when_its_step_runs_unless_one_is_named(home):
    home.publish(giving("old"), "helper")
    nodes = [decision("ask"), child("pinned", "helper", version=1), child("newest", "helper")]
    run = home.start(chain(*nodes, output(include=["pinned", "newest"])))
    run.settled()
    home.publish(giving("new"), "helper")

    run.answer("ask", "approve")

    assert run.finished().output == {"pinned": "old", "newest": "new"}


def test_publishing_freezes_what_a_workflow_names_from_the_library(home, remote):
    def stock(word):
        put_in_library(home, "tool", "lookup", kind="http", url=f"{remote.url}/{word}")
        put_in_library(home, "agent", "helper", instructions=word, tools=["lookup"])

    definition = chain(agent(), call("find", "lookup"), output(value="$.input.path"))
    stock("old")
    home.publish(definition)
    stock("new")

    frozen, republished = home.run("flow"), home.run(definition)

    assert [(run.version, run.output) for run in (frozen, republished)] == [(1, "old"), (2, "new")]
    assert [turn["messages"][0]["content"] for turn in remote.turns] == ["old", "new"]


def test_a_start_that_is_sent_twice_makes_one_run_also_across_versions(home, remote):
    def start(version, input):
        return start_run(home.app, home.key, Start(version, input, "api"), Occurrence("api", "order-7"))

    first = start(home.publish(chain(call("send"))), 1)
    newer = home.publish(chain(call("send"), input_schema={"type": "string"}))

    assert start(newer, 1) == first
    with refused("idempotency_key_reused"):
        start(newer, "another")
    assert (Run(home, first).finished().version, remote.paths) == (1, ["send"])
