import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import browser_page
from tests.support.server import Server
from tests.support.waiting import until
from tests.web.run_page import RunPage

PATIENT = {"timeout": 60_000}


@pytest.mark.browser
def test_a_newcomer_goes_to_dagster_terminates_re_executes_and_is_led_back_to_answer(tmp_path):
    with Server(tmp_path, verb="demo") as demo, browser_page(demo.url) as page:
        [first] = until(demo.client.decisions)
        page.goto(re.search(r"http\S+ticket=\S+", demo.log.read_text())[0])
        expect(page.get_by_text("Scripted model")).to_be_visible()

        page.get_by_role("row", name="intake").get_by_role("link", name="Waiting").click()
        page.get_by_role("link", name="Open in Dagster").click()
        page.get_by_role("button", name="Terminate").click()
        page.get_by_role("button", name="Terminate 1 run").click()
        until(lambda: demo.dagster_status(first.run_id) == "CANCELED")
        page.reload()
        page.get_by_role("button", name="Re-execute").click()
        [second] = until(demo.client.decisions)

        page.wait_for_url(f"**/dagster/runs/{second.run_id}*")
        to_answer = page.get_by_role("link", name=f"/decisions/{second.id}")
        expect(to_answer).to_be_visible(**PATIENT)
        page.goto(to_answer.get_attribute("href"))
        page.get_by_role("button", name="approve").click()
        page.get_by_role("link", name="Open the run").click()
        RunPage(page).expect_status("Succeeded")

        run = demo.client.get(second.run_id)
        assert (run.restart_of, run.scripted) == (first.run_id, True)
        assert "Traceback" not in demo.log.read_text()


def test_dagsters_pages_may_load_nothing_from_another_host(server):
    assert "default-src 'self'" in server.http.get("/dagster/runs").headers["Content-Security-Policy"]
