"""A named model's fallbacks answer while it is unavailable, and count as the models that they are."""

import pytest

from agent_nodes.errors import DagwrightError
from agent_runtime.services.marketplace.needs import needs_of
from agent_runtime.services.run_views import list_turns, turn_content
from resources.store.paging import Span
from resources.store.runs import read_events
from tests.runtime.helpers import HOUR, agent, failure, helper, mapped, put_in_library, saying
from tests.support.accounts import Account
from tests.support.building import chain, decision, prompt
from tests.support.local_server import LocalServer, QuietHandler
from tests.support.remote import MODEL, completion

pytestmark = pytest.mark.databases("sqlite")

ASK = chain(prompt("ask", model="main"))


class BreaksOff(QuietHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", "10000")
        self.end_headers()
        self.wfile.write(completion("Half").replace('"stop"', "null").partition("data: [DONE]")[0].encode())


def add_model(home, name, **fields):
    put_in_library(home, "model", name, model=name, base_url=f"{home.remote.url}/v1", **fields)


@pytest.fixture
def models(home):
    add_model(home, "last")
    add_model(home, "spare", input_price_per_million=1e6, output_price_per_million=0)
    add_model(home, "main", fallback=["spare", "last"])


def asked(remote):
    return [turn["model"] for turn in remote.turns]


@pytest.mark.parametrize("status", [429, 500, 402])
def test_the_fallback_answers_at_once_and_is_the_one_that_is_shown_and_paid(home, remote, models, status):
    remote.fail(MODEL, status)

    run = home.run(ASK)

    assert (run.output, run.usage.cost, asked(remote)) == ("ask", 10, ["main", "spare"])
    failed, answered = list_turns(home.app, home.key, run.id, Span(0, 10)).items
    assert [(turn.name, turn.status) for turn in (failed, answered)] == [
        ("main", "failed"),
        ("spare", "succeeded"),
    ]
    assert turn_content(home.app, home.key, run.id, answered.position).fallback_for == "main"


@pytest.mark.parametrize("status", [400, 401, 404])
def test_a_wrong_request_or_setup_is_not_hidden_by_a_fallback(home, remote, models, status):
    remote.fail(MODEL, status)

    assert (failure(home.run(ASK)), asked(remote)) == (("failed", "model_error", "ask"), ["main"])


def test_a_fallback_that_is_broken_or_gone_is_passed_over(home, remote, models):
    add_model(home, "keyless", api_key_secret="ABSENT")
    add_model(home, "main", fallback=["keyless", "spare", "last"])
    remote.fail(MODEL, 503, 401)

    assert (home.run(ASK).output, asked(remote)) == ("ask", ["main", "spare", "last"])


def test_models_that_name_each_other_are_each_asked_once_and_the_error_names_both(home, remote, models):
    add_model(home, "main", fallback=["spare"])
    add_model(home, "spare", fallback=["main"])
    remote.fail(MODEL, 500, 502)

    message = home.run(ASK).error.message

    assert asked(remote) == ["main", "spare"]
    assert "answered 500" in message and 'Its fallback "spare" failed too' in message and "502" in message


def test_when_all_are_busy_the_turn_pauses_and_begins_again_with_the_first(home, remote, models):
    remote.fail(MODEL, 429, 429, 429, headers={"Retry-After": 600})
    run = home.start(ASK)
    run.parked()

    home.pass_time(HOUR)

    assert (run.finished().output, asked(remote)) == ("ask", ["main", "spare", "last", "main"])


def test_a_fallback_waits_for_its_own_rate_limit_and_the_first_model_is_not_asked_again(home, remote, models):
    add_model(home, "spare", rate_limit={"requests": 1, "per_seconds": HOUR})
    home.run(chain(prompt("ask", model="spare")))
    remote.fail(MODEL, 500)
    run = home.start(ASK)
    assert run.parked().status == "waiting"

    home.pass_time(HOUR)

    assert (run.finished().output, asked(remote)) == ("ask", ["spare", "main", "spare"])


def test_a_replay_keeps_the_fallbacks_answer_after_the_models_have_changed(home, remote, models):
    home.publish(chain(decision("ok")), "child")
    remote.fail(MODEL, 500)
    remote.model = saying([("child", {})], "done")
    tools = {"child": {"kind": "workflow", "workflow": "child"}}
    run = home.start(chain(agent(), agents=helper("child", model="main"), tools=tools))
    run.parked()

    add_model(home, "main")
    run.children()[0].answer("ok", "approve")

    assert (run.finished().output, asked(remote)) == ("done", ["main", "spare", "main"])


def test_a_key_is_never_given_a_fallback_that_it_may_not_use(home, remote, models):
    account = Account(home)
    account.allow(models=["main", "last"])
    remote.fail(MODEL, 500)

    assert (account.run(ASK).output, asked(remote)) == ("ask", ["main", "last"])


@pytest.mark.parametrize(
    ("fallback", "message"), [("main", "its own fallback"), ("sparr", 'Did you mean "spare"')]
)
def test_a_wrong_fallback_is_refused_when_the_model_is_saved(home, models, fallback, message):
    with pytest.raises(DagwrightError, match=message):
        add_model(home, "main", fallback=[fallback])


def test_text_from_a_model_that_broke_off_is_not_joined_to_its_fallbacks(home, remote, models):
    with LocalServer(BreaksOff) as server:
        put_in_library(home, "model", "main", model="main", base_url=server.url, fallback=["spare"])
        run = home.run(ASK)

    with home.app.store.read() as db:
        streamed = [event.data for event in read_events(db, run.id, 0, 100) if event.kind == "text"]
    assert (run.output, [piece["text"] for piece in streamed]) == ("ask", ["Half", "ask"])
    assert streamed[0]["turn"] != streamed[1]["turn"]


def test_under_a_cap_on_cost_a_fallback_with_no_price_is_skipped(home, remote, models):
    add_model(home, "main", fallback=["last", "spare"], input_price_per_million=0, output_price_per_million=0)
    account = Account(home)
    account.cap(cost=100)
    remote.fail(MODEL, 500)

    assert (account.run(ASK).output, asked(remote)) == ("ask", ["main", "spare"])
    assert (account.used()["cost"], account.used()["turns"]) == (10, 1)


def test_a_node_overrides_its_agents_model(home, remote, models):
    home.run(chain(agent("a", model="spare"), agent("b"), agents=helper(model="main")))

    assert asked(remote) == ["spare", "main"]


def test_a_model_that_every_node_overrides_is_not_needed(home):
    def needed(*nodes, **entries):
        return needs_of([home.publish(chain(*nodes, **entries)).workflow]).models

    overriding = agent("a", model="spare")
    assert needed(overriding, agents=helper(model="main")) == ["spare"]
    assert needed(mapped("all", overriding), agents=helper()) == ["spare"]
    assert needed(overriding, agent("b"), agents=helper(model="main")) == ["main", "spare"]
    assert needed(overriding, agent("b"), agents=helper()) == ["default", "spare"]
    greeting = {"greeting": {"message": "Hello", "model": "main"}}
    assert needed(prompt("a", prompt="greeting", model="spare"), prompts=greeting) == ["spare"]
