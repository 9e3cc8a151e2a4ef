"""A call that is not idempotent and may have taken effect is never made again by a retry."""

import socket

import pytest

from resources.store import locks
from resources.store.run_status import wake
from resources.store.runs import read_run
from resources.tools import http_statuses
from tests.runtime.helpers import HOUR, agent, calling_each, child, failure, helper, saying, seconds_until_due
from tests.support.building import TOOLS, URL, call, chain, graph, node, output
from tests.support.home import steps
from tests.support.waiting import until

RETRIES = {"max_attempts": 3, "retry_delay_seconds": 0}
on_sqlite = pytest.mark.databases("sqlite")


def assert_not_repeated(run, remote, code):
    assert (run.error.code, run.error.outcome_unknown) == (code, True)
    assert "may have taken effect" in run.error.message
    assert len(remote.calls("pay")) == 1


@on_sqlite
@pytest.mark.parametrize("status", [502, 504])
def test_a_post_whose_gateway_failed_is_sent_once(home, remote, status):
    remote.fail("pay", status)

    assert_not_repeated(home.run(chain(call("pay", **RETRIES))), remote, "http_error")


@on_sqlite
@pytest.mark.parametrize("limited", ["tool", "node", "map", "state machine"])
def test_a_post_that_timed_out_is_sent_once_whoever_set_the_limit(home, remote, limited):
    remote.hold("pay")
    limit = {"timeout_seconds": 1}
    states = {"only": {"do": {"type": "tool", "tool": "quick"}, "final": True}}
    quick = {"kind": "http", "method": "POST", "url": "{{ vars.remote }}/pay"}
    paying = {
        "tool": call("pay", "quick", **RETRIES),
        "node": call("pay", **limit, **RETRIES),
        "map": calling_each("all", ["pay"], **limit, **RETRIES),
        "state machine": node("all", "state_machine", initial="only", states=states, **limit, **RETRIES),
    }[limited]

    run = home.run(
        chain(call("connect"), paying, tools={"quick": quick | (limit if limited == "tool" else {})})
    )

    assert_not_repeated(run, remote, "timeout")


@on_sqlite
def test_a_post_whose_connection_was_lost_after_sending_is_sent_once(home):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        run = home.start(
            chain(call("pay", "it", **RETRIES), tools={"it": {"kind": "http", "method": "POST", "url": url}})
        )
        listener.settimeout(30)
        with listener.accept()[0] as caller:
            caller.recv(10_000)

        ended = run.finished()

    assert (ended.error.code, ended.error.outcome_unknown) == ("connection_failed", True)
    assert steps(ended)["pay"].attempts == 1


@on_sqlite
@pytest.mark.parametrize("said", [{"tool": "get"}, {"tool": "post", "idempotent": True}])
def test_an_idempotent_call_is_retried_and_its_error_is_a_plain_one(home, remote, said):
    remote.fail("pay", 504, 504, 504)

    run = home.run(chain(call("pay", **said, **RETRIES)))

    assert len(remote.calls("pay")) == 3
    assert "outcome_unknown" not in run.error.model_dump()


@on_sqlite
@pytest.mark.parametrize("status", [301, 303])
def test_a_busy_page_after_a_posts_redirect_does_not_send_the_post_again(home, remote, status):
    remote.fail("pay", status, headers={"Location": "/receipt"})
    remote.fail("receipt", 429)
    tools = {"post": TOOLS["post"] | {"on_redirect": "get"}}

    assert_not_repeated(home.run(chain(call("pay", **RETRIES), tools=tools)), remote, "http_error")


@on_sqlite
def test_a_model_is_not_given_the_chance_to_pay_again(home, remote):
    remote.fail("pay", 504)
    remote.model = lambda request: [("post", {"path": "pay"})]

    run = home.run(chain(agent(**RETRIES), agents=helper("post")))

    assert_not_repeated(run, remote, "http_error")
    assert len(remote.turns) == 1


@on_sqlite
@pytest.mark.parametrize("order", [["pay", "flaky"], ["flaky", "pay"]])
def test_a_maps_next_attempt_for_one_item_does_not_pay_another_again(home, remote, order):
    remote.fail("pay", 504)
    remote.fail("flaky", 500)
    first, second = (remote.hold(path) for path in order)
    run = home.start(chain(calling_each("all", order, concurrency=2, **RETRIES)))
    until(lambda: len(remote.paths) == 2)
    first.set()
    until(lambda: steps(run.read())["all[0]"].status == "failed")
    second.set()

    assert_not_repeated(run.finished(), remote, "http_error")


@on_sqlite
def test_a_503_that_took_long_is_a_gateway_giving_up(home, remote, monkeypatch):
    monkeypatch.setattr(http_statuses, "SLOW_REFUSAL_SECONDS", 0)
    remote.fail("pay", 503)

    assert_not_repeated(home.run(chain(call("pay", **RETRIES))), remote, "http_error")


@pytest.mark.parametrize(("reason", "is_unknown"), [("connection termination", True), ("overflow", False)])
def test_envoys_503_tells_whether_the_server_had_the_request(reason, is_unknown):
    body = f"upstream connect error or disconnect/reset before headers. reset reason: {reason}"

    assert http_statuses.http_error(503, "Unavailable.", body, None).outcome_unknown == is_unknown


def test_a_parent_starts_no_second_child_that_would_pay_again(home, remote):
    remote.fail("pay", 504)
    home.publish(chain(call("pay")), "paying")

    run = home.run(chain(child("paying", **RETRIES)))

    assert_not_repeated(run, remote, "http_error")
    assert len(run.children) == 1


def test_a_child_that_was_cancelled_in_mid_call_is_not_continued_by_a_retry(home, remote):
    remote.hold("pay")
    remote.hold("check")
    home.publish(chain(call("pay")), "paying")
    tools = {"paying": {"kind": "workflow", "workflow": "paying"}, "check": {"kind": "http", "url": URL}}
    remote.model = lambda request: [("paying", {}), ("check", {"path": "check"})]
    asking = agent(timeout_seconds=3, max_attempts=2, retry_delay_seconds=0)
    home.run(chain(agent(), agents=helper(max_turns=1)))  # Loads the model's client, which is slow.
    run = home.start(chain(asking, agents=helper("paying", "check"), tools=tools))
    until(lambda: len(remote.calls("check")) == 2)
    remote.gates["check"].set()

    assert_not_repeated(run.finished(), remote, "interrupted")


@on_sqlite
@pytest.mark.parametrize("change", ["its arguments hold the run's id", "it was published anew"])
def test_a_parents_retry_starts_no_child_that_would_repeat_a_finished_payment(home, remote, change):
    remote.fail("tell", 500)
    reference = "$.run.id" if change == "its arguments hold the run's id" else "fixed"
    paths = [{"path": "pay", "body": reference}, {"path": "tell"}]
    each = {"type": "tool", "tool": "post"}
    home.publish(chain(node("all", "map", items=paths, each=each, concurrency=1)), "paying")
    run = home.start(chain(child("paying", max_attempts=2, retry_delay_seconds=HOUR)))
    assert seconds_until_due(run) == HOUR
    if change == "it was published anew":
        home.publish(chain(call("first"), node("all", "map", items=paths, each=each)), "paying")

    home.pass_time(HOUR + 1)

    ended = run.finished()
    assert len(remote.calls("pay")) == 1
    assert (ended.error.code, len(ended.children)) == ("would_repeat_calls", 1)


@on_sqlite
def test_a_model_is_not_given_the_chance_to_repeat_a_child_that_ended_in_mid_call(home, remote):
    remote.hold("pay")
    home.publish(chain(call("pay")), "paying")
    remote.model = saying([("paying", {})], "It failed.")
    tools = {"paying": {"kind": "workflow", "workflow": "paying"}}
    run = home.start(chain(agent(), agents=helper("paying"), tools=tools))
    until(lambda: remote.calls("pay"))

    run.children()[0].cancel()

    assert_not_repeated(run.finished(), remote, "child_cancelled")
    assert len(remote.turns) == 1


@on_sqlite
def test_a_run_that_expires_in_mid_call_says_that_the_outcome_is_unknown(home, remote):
    remote.hold("pay")
    run = home.start(chain(call("pay"), expires_after_seconds=HOUR))
    until(lambda: remote.calls("pay"))

    home.pass_time(HOUR + 1)
    home.app.store.write(lambda db: wake(db, read_run(db, run.id), home.app.clock()), locks.INSTALLATION)

    assert_not_repeated(run.finished(), remote, "expired")


@on_sqlite
def test_an_error_edge_can_tell_that_the_outcome_is_unknown(home, remote):
    remote.fail("pay", 502)
    nodes = [call("pay"), output(), output("ask", value="$.input.error.outcome_unknown")]

    run = home.run(graph(nodes, ["start > pay", "pay > end", "pay > ask ? error"]))

    assert run.output is True


@on_sqlite
@pytest.mark.settings(call_timeout_seconds=0.5)
def test_a_call_with_no_timeout_of_its_own_has_the_default_one(home, tmp_path):
    (tmp_path / "tools.py").write_text("import time\ndef hang():\n    time.sleep(600)\n")
    tools = {"hang": {"kind": "python", "function": f"{tmp_path}/tools.py:hang"}}

    run = home.run(chain(call("hang", "hang", **RETRIES), tools=tools))

    assert failure(run) == ("failed", "timeout", "hang")
    assert steps(run)["hang"].attempts == 1


@on_sqlite
@pytest.mark.parametrize(
    ("body", "attempts"),
    [
        ("os._exit(1)", 1),
        ("raise RuntimeError('no reply') from TimeoutError()", 1),
        ("import httpx2; raise httpx2.RemoteProtocolError('Server disconnected')", 1),
        ("import smtplib; raise ExceptionGroup('all', [smtplib.SMTPServerDisconnected()])", 1),
        ("import urllib.error; raise urllib.error.HTTPError('/', 504, 'Gateway Timeout', None, None)", 1),
        ("import urllib.error; raise urllib.error.HTTPError('/', 500, 'Server Error', None, None)", 3),
        ("raise ValueError('declined')", 3),
    ],
)
def test_a_python_tool_is_retried_only_if_it_ended_by_its_own_error(home, tmp_path, body, attempts):
    (tmp_path / "tools.py").write_text(f"import os\ndef pay():\n    {body}\n")
    tools = {"pay": {"kind": "python", "function": f"{tmp_path}/tools.py:pay"}}

    run = home.run(chain(call("pay", "pay", **RETRIES), tools=tools))

    assert (run.error.code, steps(run)["pay"].attempts) == ("tool_error", attempts)
