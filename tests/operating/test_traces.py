import sys
import threading
from contextlib import suppress

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from agent_nodes.errors import DagwrightError
from agent_runtime.engine.settings import Settings
from agent_runtime.services.app import open_app
from agent_runtime.services.workers import reporting
from dagwright.settings import read_settings
from resources.monitoring import traces
from tests.support.building import call, chain, decision, each, node, output, prompt, transform
from tests.support.home import Home
from tests.support.local_server import LocalServer, QuietHandler
from tests.support.waiting import until

PRIVATE = "a-private-value"


class Collector(LocalServer):
    def __init__(self):
        super().__init__(_Handler)
        self.requests, self.spans = [], []
        self.answers = threading.Event()
        self.answers.set()


class _Handler(QuietHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.path, self.headers["x-team"], body))
        self.server.answers.wait()
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.server.spans += [span for scope in resource.scope_spans for span in scope.spans]
        with suppress(OSError):
            self.send_response(200)
            self.end_headers()


@pytest.fixture
def collector(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue")
    with Collector() as collector:
        yield collector
        collector.answers.set()


@pytest.fixture
def traced(tmp_path, remote, collector):
    with Home(tmp_path / "home", remote, traces_url=f"{collector.url}/") as home:
        yield home


def test_a_run_and_its_child_are_one_trace_across_a_wait_and_a_new_worker(traced, collector):
    traced.publish(chain(prompt("write", "{{ input }}")), "kid")
    failing = output(fail={"code": "declined", "message": "{{ run.input }}"})
    kid, review = node("kid", "workflow", workflow="kid"), decision("review", question="{{ run.input }}")
    run = traced.start(chain(kid, review, call("pay"), failing), PRIVATE)
    run.decision("review")
    run.children()[0].parked()
    traced.stop_worker()
    traced.pass_time(3_600)
    traced.start_worker()
    run.answer("review", "approve")
    run.parked()
    traced.stop_worker()

    by_id, named = (
        {span.span_id: span for span in collector.spans},
        {span.name: span for span in collector.spans},
    )

    def path(span):
        return f"{path(by_id[span.parent_span_id])} / {span.name}" if span.parent_span_id else span.name

    assert sorted(path(span).removeprefix("run flow / ") for span in collector.spans) == [
        "run flow",
        "step end",
        "step kid",
        "step kid / child kid",
        "step kid / child kid / run kid",
        "step kid / child kid / run kid / step end",
        "step kid / child kid / run kid / step start",
        "step kid / child kid / run kid / step write",
        "step kid / child kid / run kid / step write / model default",
        "step pay",
        "step pay / tool post",
        "step review",
        "step review / decision",
        "step start",
    ]
    assert {span.trace_id.hex() for span in collector.spans} == {run.id.replace("-", "")}
    assert named["decision"].end_time_unix_nano - named["decision"].start_time_unix_nano > 3_600e9
    root = named["run flow"]
    assert root.status.code == root.status.STATUS_CODE_ERROR
    assert {each.key: each.value.string_value for each in root.attributes}["error.type"] == "declined"
    assert {request[:2] for request in collector.requests} == {("/v1/traces", "blue")}
    assert not any(PRIVATE.encode() in body for *_, body in collector.requests)


def test_no_run_waits_for_a_collector_and_no_item_is_dropped(traced, collector, monkeypatch):
    monkeypatch.setattr(traces, "SPANS_PER_REQUEST", 4)
    collector.answers.clear()
    traced.publish(chain(node("lines", "map", items=[0] * 7, each=each(transform("")))))

    assert [traced.start("flow").parked().status for _ in range(2)] == ["succeeded"] * 2
    collector.answers.set()

    until(lambda: [span.name for span in collector.spans].count("step lines") == 2 * (1 + 7))


def test_the_variables_of_opentelemetry_alone_start_no_tracing(tmp_path, collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)

    with open_app(Settings(home=tmp_path)) as app, reporting(app):
        assert app.observers == []


def test_a_missing_extra_is_named(tmp_path, collector, monkeypatch):
    monkeypatch.setitem(sys.modules, "resources.monitoring.traces", None)

    with (
        open_app(Settings(home=tmp_path, traces_url=collector.url)) as app,
        pytest.raises(DagwrightError, match=r"Install dagwright\[tracing\]"),
        reporting(app),
    ):
        pass


@pytest.mark.parametrize(
    ("url", "said"), [("127.0.0.1:4318", "Write it as http"), ("http://me:hunter2@127.0.0.1", "HEADERS")]
)
def test_a_wrong_address_is_refused(monkeypatch, url, said):
    monkeypatch.setenv("DAGWRIGHT_TRACES_URL", url)

    with pytest.raises(DagwrightError, match=said) as raised:
        read_settings()

    assert "hunter2" not in raised.value.message
