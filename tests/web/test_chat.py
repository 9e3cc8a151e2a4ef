"""A chat that answers from documents, embedded in another site, with a hand-over and a kill."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.chat.chatting import chat
from tests.chat.streaming import StreamingModel
from tests.files.samples import paragraph, word
from tests.knowledge.bases import Base
from tests.models.pdf import pdf
from tests.support.browser import browser_page
from tests.support.local_server import LocalServer, QuietHandler
from tests.support.server import KEY

RETURNS = "Bicycles can be returned within 45 days."
OUTAGE = ("ERR_CONNECTION_RE", "ERR_INCOMPLETE_CHUNKED", "ERR_EMPTY_RESPONSE", "ERR_FAILED")


class Shop(QuietHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(f'<link rel="icon" href="data:,"><h1>Bicycles</h1>{self.server.embed}'.encode())


def answer(request, gate):
    last = request["messages"][-1]
    if last["role"] == "user":
        if "person" in last["content"]:
            return [[("person", {"reason": "Asks for a discount"})]]
        if "promised" in last["content"]:
            return ["You were promised " + re.search(r"\d+ %", json.dumps(request["messages"]))[0]]
        return [[("docs", {"query": last["content"]})]]
    if "take over" in last["content"]:
        return ["One moment."]
    [best, *_] = json.loads(last["content"])["items"]
    return ["You have ", gate, f"**45 days** <b>in all</b> [{best['number']}]."]


@pytest.mark.browser
@pytest.mark.kills
def test_a_widget_answers_from_documents_and_is_handed_over_and_back_across_a_kill(own_server):
    server = own_server
    with (
        LocalServer(Shop) as shop,
        StreamingModel(lambda request: answer(request, gate)) as model,
        browser_page(server.url, OUTAGE) as visitor,
    ):
        gate = model.gate()
        server.http.put("/api/models/default", json=model.config).raise_for_status()
        desk = visitor.context.new_page()
        desk.request.post("/sign-in", form={"token": KEY}, max_redirects=0)
        base = Base(server.http, "shop")
        base.upload("terms.pdf", pdf("Prices include tax.", RETURNS))
        base.upload("care.docx", word(paragraph("Oil the chain every month.")))
        base.upload("hours.md", b"# Hours\n\nWe open at nine.")
        assert base.find("chain") + base.find("nine") == ["care.docx", "hours.md"]
        definition = chat(agent={"tools": ["docs", "person"]}, allowed_origins=[shop.url])
        definition["tools"]["docs"] = {"kind": "knowledge", "base": "shop"}
        server.publish(definition)
        desk.goto("/workflows/flow/triggers")
        shop.embed = desk.get_by_label("Embed").input_value()

        visitor.goto(shop.url)
        widget = visitor.frame_locator("iframe")
        conversation = widget.get_by_role("log")

        def say(text):
            widget.get_by_label("Message").fill(text)
            widget.get_by_label("Message").press("Enter")

        visitor.get_by_role("button", name="Chat").press("Enter")
        expect(widget.get_by_role("button", name="Send")).to_be_enabled()
        say("Can bicycles be returned?")
        expect(widget.get_by_label("Assistant")).to_have_text("You have")
        gate.set()
        expect(conversation).to_contain_text("You have 45 days <b>in all</b>")
        widget.get_by_role("button", name="Source 1").click()
        expect(widget.get_by_role("dialog", name="terms.pdf, page 2")).to_contain_text(RETURNS)
        visitor.keyboard.press("Escape")
        expect(widget.get_by_role("dialog")).to_be_hidden()

        say("I want a person")
        expect(conversation).to_contain_text("One moment.")
        desk.goto("/inbox")
        desk.get_by_role("link", name="A visitor in flow").click()
        expect(desk.get_by_text("Asks for a discount")).to_be_visible()
        desk.get_by_role("button", name="Take the conversation").click()
        desk.get_by_label("Your message").fill("You get 15 % off.")
        desk.get_by_role("button", name="Send").click()
        expect(conversation).to_contain_text("You get 15 % off.")

        server.kill()
        say("Thank you!")
        expect(widget.get_by_role("status")).to_have_text("Reconnecting…")
        server.start()
        expect(desk.get_by_role("log").get_by_text("Thank you!")).to_have_count(1)
        desk.get_by_role("button", name="Give back to the workflow").click()
        expect(conversation).to_contain_text("The assistant is answering again.")

        visitor.reload()
        visitor.get_by_role("button", name="Chat").click()
        expect(widget.get_by_role("button", name="Source 1")).to_be_visible()
        say("What was I promised?")
        expect(conversation).to_contain_text("You were promised 15 %")
        assert len(server.http.get("/api/runs?started_via=chat").json()["items"]) == 3


@pytest.mark.refused("ERR_FAILED")
def test_a_message_that_one_tab_could_not_send_survives_another_tabs(page, server, name):
    server.publish(chat(), name)
    [trigger] = server.http.get(f"/api/workflows/{name}/triggers").json()["items"]
    tabs = {"From the first": page.context.new_page(), "From the second": page.context.new_page()}
    address = f"/chat/{trigger['url'].rpartition('/')[2]}"
    for tab in tabs.values():
        tab.goto(address)
        expect(tab.get_by_role("button", name="Send")).to_be_enabled()
        tab.route("**/messages", lambda route: route.abort())

    for text, tab in tabs.items():
        tab.get_by_label("Message").fill(text)
        tab.get_by_label("Message").press("Enter")
        expect(tab.get_by_role("status")).to_have_text("Reconnecting…")
        tab.close()
    page.goto(address)

    expect(page.get_by_role("log")).to_contain_text("From the second")
    conversations = [
        each for each in server.http.get("/api/conversations").json()["items"] if each["workflow"] == name
    ]
    assert {each["preview"] for each in conversations} == set(tabs)
