import json
import re
import threading

import pytest
from playwright.sync_api import expect

from tests.support.browser import browser_page
from tests.support.building import call, chain, decision, each, graph, node, output, transform
from tests.support.local_server import LocalServer, QuietHandler
from tests.support.remote import completion
from tests.support.server import KEY
from tests.support.waiting import until
from tests.web.run_page import RunPage

MARKUP = '<img src="/seen.png" onerror="document.title=1"><script>document.title=1</script><b>bold</b>'
IMAGE = "![chart](/seen.png)"


def start(server, name, definition, input=...):
    server.publish(definition, name)
    return server.client.start(name, input).id


def test_a_run_is_followed_live_along_its_path_to_its_output(page, server, name):
    file = server.http.post("/api/files", params={"name": "résumé.txt"}, content=b"the bytes").json()
    gate = server.remote.hold("slowly")
    nodes = [call("slowly"), node("big", "condition", when="$.run.input.n > 5"), decision("review")]
    result = {"text": "# All done", "n": "$.run.input.n", "file": "$.run.input.file"}
    nodes += [transform("small"), output(value=result)]
    edges = ["start > slowly", "slowly > big", "big > review ? true", "big > small ? false"]
    flow = graph(nodes, [*edges, "review > end", "small > end"])
    run = RunPage(page, start(server, name, flow, {"n": 2**63 + 1, "file": file}))

    expect(run.step("slowly")).to_contain_text("Running")
    expect(run.step("slowly").get_by_role("button")).to_have_count(0)
    gate.set()
    run.expect_status("Waiting")
    expect(run.node("small")).to_have_accessible_name("small, Skipped")
    expect(page.get_by_label("Edge from big to review on true, taken")).to_be_attached()
    expect(page.get_by_label(re.compile("Edge from big to small.*, taken"))).to_have_count(0)
    [asked] = server.client.decisions(run.id)
    expect(page.get_by_role("link", name="Answer review")).to_have_attribute("href", f"/decisions/{asked.id}")
    server.client.answer(asked.id, "approve")

    run.expect_status("Succeeded")
    expect(run.section("Output").get_by_role("heading", name="All done")).to_be_visible()
    expect(run.section("Output")).to_contain_text(str(2**63 + 1))
    with page.expect_download() as download:
        run.section("Output").get_by_role("link", name="résumé.txt").click()
    assert download.value.path().read_bytes() == b"the bytes"
    run.button("Copy the output of slowly").click()
    expect(run.button("Copied the output of slowly")).to_be_visible()
    assert json.loads(page.evaluate("navigator.clipboard.readText()")) == {"path": "slowly", "body": {}}
    with page.expect_download() as download:
        run.button("Save as test").click()
    assert "approve" in download.value.path().read_text()
    expect(page.get_by_role("link", name="Open in Dagster")).to_have_attribute(
        "href", f"/dagster/runs/{run.id}"
    )


def test_a_failed_run_restarts_on_a_corrected_version_and_is_cancelled_and_listed(page, server, name):
    def flow(value):
        return chain(call("paid-once"), transform("shape", value), decision("review"))

    run = RunPage(page, failed := start(server, name, flow("$.input.absent")))
    run.expect_status("Failed")
    expect(page.get_by_role("alert")).to_contain_text("missing_value")

    server.publish(flow("$.input.path"), name)
    run.restart_from("shape", latest=True)
    run.expect_status("Waiting")
    expect(run.step("paid-once")).to_contain_text("Reused")
    assert len(server.remote.calls("paid-once")) == 1
    run.cancel()
    run.expect_status("Cancelled")
    expect(run.step("review")).to_contain_text("Cancelled")

    page.get_by_role("link", name=name).click()
    runs = page.get_by_role("table", name="Runs").get_by_role("link")
    expect(runs).to_have_text([re.compile("v2"), re.compile("v1")])
    page.get_by_role("combobox", name="Status").click()
    page.get_by_role("option", name="Failed").click()
    expect(page).to_have_url(re.compile("status=failed"))
    page.reload()
    expect(runs).to_have_text([re.compile(failed[:8])])


class _SlowModel(QuietHandler):
    """Calls a tool, and then holds the second half of its answer back."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        if request["messages"][-1]["role"] != "tool":
            self.wfile.write(completion([("shout", {"text": MARKUP})]).encode())
            return
        half = completion(f"First half {MARKUP}").partition(', "usage"')[0].replace('"stop"', "null")
        self.wfile.write(f"{half}}}\n\n".encode())
        self.server.gate.wait()
        self.wfile.write(completion(f" and **the rest** {IMAGE}").encode())


@pytest.fixture
def slow_model(server):
    with LocalServer(_SlowModel) as model:
        model.gate = threading.Event()
        config = {"model": "slow", "base_url": f"{model.url}/v1"}
        server.http.put("/api/models/slow", json=config).raise_for_status()
        yield model
        model.gate.set()


def test_an_agents_turns_stream_and_what_anyone_wrote_stays_text(page, server, name, slow_model, tmp_path):
    (tmp_path / "tool.py").write_text("def shout(text: str):\n    print(text)\n    return {'said': text}\n")
    flow = chain(
        node("advise", "agent", agent="adviser", label=MARKUP),
        agents={"adviser": {"model": "slow", "tools": ["shout"]}},
        tools={"shout": {"kind": "python", "function": f"{tmp_path}/tool.py:shout"}},
    )
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    mail = {"from": "ada@example.com", "subject": MARKUP, "text": IMAGE, "html": MARKUP}
    run = RunPage(page, start(server, name, flow, mail))

    expect(run.section("advise is writing")).to_contain_text(f"First half {MARKUP}")
    page.reload()
    run.show("Agent turns")
    turns = page.get_by_role("table", name="Agent turns").get_by_role("article")
    expect(turns).to_contain_text(["calls shout", '"said": "<img', f"First half {MARKUP}"])
    slow_model.gate.set()

    run.expect_status("Succeeded")
    for shown in (turns.last, run.section("Output")):
        expect(shown.get_by_role("strong")).to_have_text("the rest")
        expect(shown).to_contain_text(f"{MARKUP} and the rest [image: chart]")
    expect(page.get_by_role("definition").filter(has_text="20 in, 4 out")).to_be_visible()
    run.section("Input").get_by_text("Markdown").click()
    expect(run.section("Input").get_by_role("definition")).to_contain_text([MARKUP, "[image: chart]", MARKUP])
    expect(run.node("advise")).to_contain_text(MARKUP)
    run.show("Log")
    expect(page.get_by_role("table", name="Log")).to_contain_text(MARKUP)
    expect(page.locator("main").locator("img, script, b")).to_have_count(0)
    assert not [url for url in asked if "seen.png" in url]


def test_only_what_is_in_view_of_a_large_run_is_fetched_and_drawn(page, server, name):
    items = node("many", "map", items="$.run.input.items", each=each(transform("", "$.item")))
    flow = chain(items, transform("large", "$.run.input.text"))
    run_id = start(server, name, flow, {"items": list(range(600)), "text": "word " * 400_000})
    server.client.wait(run_id)
    replies = []
    page.on("response", lambda reply: "/api/runs/" in reply.url and replies.append(reply))
    run = RunPage(page, run_id)

    expect(run.node("many")).to_contain_text("600 of 600")
    run.step("many[0]").hover()
    page.mouse.wheel(0, 100_000)
    run.button("Show large").click()
    expect(run.section("Output")).to_contain_text("These are the first 50,000 characters")
    expect(run.step("many[599]")).to_be_visible()
    assert run.steps.get_by_role("row").count() < 40
    assert max(int(reply.headers["content-length"]) for reply in replies) < 150_000


def test_the_page_works_without_the_definition(page, server, name):
    page.route("**/graph", lambda route: route.fulfill(json={"definition": None}))
    run = RunPage(page, start(server, name, chain(transform("greet", "hello"))))

    run.button("Show greet").click()

    expect(run.section("Output")).to_contain_text("hello")
    expect(run.node("greet")).to_have_count(0)


@pytest.mark.browser
def test_four_pages_follow_a_run_across_a_restart_of_the_server_on_three_streams(own_server):
    run_id = start(own_server, "flow", chain(decision("review"), transform("reply", "Welcome back")))
    with browser_page(own_server.url, refused=["net::ERR_"]) as page:
        page.request.post("/sign-in", form={"token": KEY}, max_redirects=0)
        runs = []
        for tab in (page, *(page.context.new_page() for _ in range(3))):
            runs.append(RunPage(tab, run_id))
            runs[-1].expect_status("Waiting")

        own_server.kill()
        expect(runs[-1].page.get_by_text("The server cannot be reached")).to_be_visible()
        streaming = set()
        page.context.on("request", lambda sent: "/events?" in sent.url and streaming.add(sent.frame))
        own_server.start()
        # Counted before the run ends, since a page that is done hands its stream to the fourth.
        until(lambda: page.wait_for_timeout(100) or len(streaming) >= 3)
        assert len(streaming) == 3
        own_server.client.answer(own_server.client.decisions(run_id)[0].id, "approve")
        assert own_server.client.wait(run_id).status == "succeeded"

        for run in runs:
            expect(run.section("Output")).to_contain_text("Welcome back")
        expect(runs[-1].page.get_by_text("The server cannot be reached")).to_be_hidden()
