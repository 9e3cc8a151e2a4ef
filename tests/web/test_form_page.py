from io import BytesIO
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import browser_page

EXAMPLE = Path(__file__).parents[2] / "examples" / "connected" / "expenses.yaml"
SHEET = "Date;Category;Amount\r\n4 Jan;Meals;12,50\r\n\r\n5 Jan;<b>Travel</b>;480,00\r\n6 Jan;Meals;7,25\r\n"


@pytest.mark.browser
@pytest.mark.kills
def test_a_stranger_sends_a_spreadsheet_answers_a_question_and_downloads_the_result(own_server):
    from python_calamine import CalamineWorkbook

    server = own_server
    text = EXAMPLE.read_text().replace("- kind: form", "- kind: form\n        access: anyone")
    assert server.http.put("/api/workflows/expenses", content=text).is_success
    [trigger] = server.http.get("/api/workflows/expenses/triggers").json()["items"]

    def choose(text):
        file = {
            "name": "January.csv",
            "mimeType": "application/vnd.ms-excel",
            "buffer": text.encode("utf-8-sig"),
        }
        page.get_by_label("Sheet").set_input_files(file)

    def lose_the_reply(route):
        route.fetch()
        route.abort()

    with browser_page(server.url, (422, "net::ERR_")) as page:
        page.set_viewport_size({"width": 360, "height": 740})
        page.goto(f"/form/{trigger['url'].rpartition('/')[2]}")
        page.get_by_label("Your name").fill("=Ada")
        page.keyboard.press("Enter")
        expect(page.get_by_label("Sheet")).to_have_accessible_description(
            "CSV or Excel, with the columns Date, Category and Amount. This is required."
        )
        expect(page.get_by_label("Sheet")).to_be_focused()

        choose("Day,Cost\n1,2\n")
        page.get_by_role("button", name="Send").click()
        expect(page.get_by_text("The sheet cannot be read.")).to_be_visible()
        page.get_by_role("button", name="Back to the form").click()
        choose(SHEET)
        expect(page.get_by_text("Uploading")).to_have_count(0)
        page.reload()
        expect(page.get_by_label("Your name")).to_have_value("=Ada")
        page.route("**/submissions/*", lose_the_reply, times=1)
        page.get_by_role("button", name="Send").dblclick()

        page.get_by_label("What were they for?").fill("A flight")
        server.kill()
        page.get_by_role("button", name="Continue").click()
        expect(page.get_by_text("The server cannot be reached.")).to_be_visible()
        server.start()
        expect(page.get_by_role("heading", name="Done")).to_be_focused()
        page.reload()

        expect(page.get_by_role("row", name="<b>Travel</b> 480")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        with page.expect_download() as download:
            page.get_by_role("button", name="Download claim.xlsx").press("Enter")
        workbook = CalamineWorkbook.from_filelike(BytesIO(download.value.path().read_bytes()))

    claim = workbook.get_sheet_by_name("Claim", load_merged_cells=False)
    assert claim.to_python()[1] == ["=Ada", 499.75, "A flight"]
    assert [run["status"] for run in server.http.get("/api/runs").json()["items"]] == ["succeeded", "failed"]
