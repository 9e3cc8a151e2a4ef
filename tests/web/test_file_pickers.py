import pytest
from playwright.sync_api import expect

from tests.support.building import chain, decision, node, output
from tests.support.mail import Smtp, mailbox
from tests.support.waiting import until

FILE = {"type": "object", "format": "file"}


def chosen(name, text):
    return {"name": name, "mimeType": "application/vnd.ms-excel", "buffer": text.encode("cp1252")}


@pytest.mark.refused(422)
def test_files_are_picked_in_the_run_dialog_the_inbox_and_an_answer_link(page, server, name):
    form = {"required": ["sheet", "count"], "properties": {"sheet": FILE, "count": {"type": "integer"}}}
    flow = chain(
        node("first", "read_file", file="$.input.sheet", **{"as": "rows"}),
        decision("inbox", fields={"properties": {"receipts": {"type": "array", "items": FILE}}}),
        decision("link", fields=form, notify=[{"connection": name, "to": "ann@example.com"}]),
        output(include=["first", "inbox", "link"]),
        input_schema={"required": ["sheet"], "properties": {"sheet": FILE}},
    )
    with Smtp() as smtp:
        server.http.put(f"/api/connections/{name}", json=mailbox(smtp)).raise_for_status()
        server.publish(flow, name)
        page.goto(f"/workflows?search={name}")
        page.get_by_role("button", name=f"Run {name}").click()
        dialog = page.get_by_role("dialog")
        with page.expect_file_chooser() as chooser:
            dialog.get_by_role("button", name="Choose a file").click()
        chooser.value.set_files(chosen("leads.csv", "name;zip\nZoë Müller;01067"))
        expect(dialog.get_by_role("link", name="leads.csv")).to_be_visible()
        dialog.get_by_role("button", name="Run", exact=True).click()
        page.wait_for_url("**/runs/*")
        run_id = page.url.rpartition("/")[2]

        page.goto(f"/decisions/{until(lambda: server.client.decisions(run_id))[0].id}")
        page.get_by_label("Receipts").set_input_files([chosen("a.csv", "a"), chosen("b.csv", "b")])
        page.get_by_role("button", name="Remove a.csv").click()
        page.get_by_role("button", name="approve").click()
        link = until(lambda: smtp.sent)[0].link

    page.goto(link[link.index("/answer/") :])
    page.get_by_label("sheet").set_input_files(chosen("März.csv", "signed"))
    page.get_by_role("button", name="approve").click()
    # The count is missing. The file need not be chosen again.
    expect(page.get_by_text("Attached: März.csv")).to_be_visible()
    page.get_by_label("count").fill("1")
    page.get_by_role("button", name="approve").click()

    answers = until(lambda: server.client.get(run_id).output)
    assert answers["first"] == [{"name": "Zoë Müller", "zip": "01067"}]
    assert answers["inbox"]["fields"]["receipts"] == [server.client.upload(b"b", "b.csv")]
    assert server.client.download(answers["link"]["fields"]["sheet"]) == b"signed"
