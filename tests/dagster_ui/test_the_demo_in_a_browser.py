import re

from playwright.sync_api import expect

from tests.support.browser import browser_page
from tests.support.server import Server
from tests.support.waiting import until

PATIENT = {"timeout": 60_000}


def test_a_newcomer_signs_in_terminates_re_executes_and_answers(tmp_path):
    with Server(tmp_path, verb="demo") as demo, browser_page(demo.url) as page:
        [first] = until(demo.client.decisions)
        page.goto(re.search(r"http\S+ticket=\S+", demo.log.read_text())[0])
        expect(page.get_by_text("The default model is scripted")).to_be_visible()

        page.get_by_role("link", name=first.run_id[:8]).click()
        page.get_by_role("button", name="Terminate").click()
        page.get_by_role("button", name="Terminate 1 run").click()
        expect(page.get_by_role("button", name="Terminate")).to_have_count(0, **PATIENT)
        until(lambda: demo.dagster_status(first.run_id) == "CANCELED")
        page.reload()
        page.get_by_role("button", name="Re-execute").click()
        [second] = until(demo.client.decisions)

        page.goto(f"/dagster/runs/{second.run_id}")
        expect(page.get_by_role("link", name=second.id)).to_be_visible(**PATIENT)
        page.goto("/")
        page.get_by_role("row", name="triage v1 Graph").get_by_role("link", name="Lineage").click()
        expect(page.get_by_text("researcher").first).to_be_visible(**PATIENT)

        page.set_viewport_size({"width": 360, "height": 740})
        page.goto("/")
        assert page.locator("html").evaluate("html => html.scrollWidth") == 360
        page.get_by_role("link", name="[scripted]").click()
        page.get_by_role("button", name="approve").click()

        run = demo.client.wait(second.run_id)
        assert (run.status, run.restart_of, run.scripted) == ("succeeded", first.run_id, True)
        assert "Traceback" not in demo.log.read_text()


def test_dagsters_pages_may_load_nothing_from_another_host(server):
    assert "default-src 'self'" in server.http.get("/dagster/runs").headers["Content-Security-Policy"]
