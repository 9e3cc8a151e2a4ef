"""A rate limit and a fallback are set in forms, and a run's page shows what they did."""

from playwright.sync_api import expect

from tests.support.building import chain, prompt
from tests.support.remote import MODEL
from tests.web.run_page import RunPage


def test_a_models_limit_and_fallback_are_set_in_its_form_and_show_on_the_run_page(page, server, name):
    base_url, spare = f"{server.remote.url}/v1", f"{name}-spare"
    server.http.put(f"/api/models/{spare}", json={"model": "spare", "base_url": base_url}).raise_for_status()
    page.goto("/settings")
    page.get_by_role("button", name="New model").click()
    form = page.get_by_role("dialog", name="New model")
    form.get_by_role("textbox", name="Name", exact=True).fill(name)
    form.get_by_role("textbox", name="Model", exact=True).fill("main")
    form.get_by_role("textbox", name="Base URL", exact=True).fill(base_url)
    form.get_by_role("button", name="Add to Rate limit").click()
    form.get_by_role("textbox", name="Requests").fill("1")
    form.get_by_role("textbox", name="Per (seconds)").fill("3600")
    form.locator('[data-field="Fallback"] input:visible').click()
    page.get_by_role("option", name=spare).click()
    form.get_by_role("button", name="Save").click()
    expect(page.get_by_role("dialog")).to_have_count(0)

    server.remote.fail(MODEL, 503)
    server.publish(chain(prompt("one", model=name), prompt("two", model=name)), name=name)
    run = RunPage(page, server.client.start(name).id)

    notice = page.get_by_role("alert").filter(has_text="two has a call waiting for a rate limit")
    expect(notice).to_contain_text(f'The model "{name}" allows 1 request per 3,600 s.')
    page.get_by_role("tab", name="Agent turns").click()
    expect(page.get_by_text(f"{spare} as a fallback for {name}")).to_be_visible()
    run.cancel()
    expect(notice).to_be_hidden()
