from playwright.sync_api import expect

from tests.support.building import chain, node


def test_a_database_is_connected_tested_and_queried_from_forms(page, server, postgres, name):
    dialog = page.get_by_role("dialog")
    page.goto("/settings")
    page.get_by_role("link", name="Connections").click()
    page.get_by_role("button", name="New connection").click()
    dialog.get_by_role("textbox", name="Name", exact=True).fill(name)
    dialog.get_by_role("combobox", name="Kind").select_option("database")
    dialog.get_by_label("URL", exact=True).fill(postgres.url("absent"))
    dialog.get_by_role("button", name="Save").click()
    page.get_by_role("button", name=f"Test {name}", exact=True).click()
    expect(page.get_by_text('database "absent" does not exist')).to_be_visible()

    # The notification stays while the mistake is corrected, and must not cover the Save button.
    page.get_by_role("button", name=f"Edit {name}", exact=True).click()
    expect(dialog.get_by_label("URL", exact=True)).to_have_value("*" * 10)
    dialog.get_by_label("URL", exact=True).fill(postgres.url("postgres"))
    dialog.get_by_role("button", name="Save").click()
    page.get_by_role("button", name=f"Test {name}", exact=True).click()
    expect(page.get_by_text("Signed in to PostgreSQL")).to_be_visible()

    page.goto("/library")
    page.get_by_role("link", name="Tools").click()
    page.get_by_role("button", name="New tool").click()
    dialog.get_by_role("textbox", name="Name", exact=True).fill(name)
    dialog.get_by_role("combobox", name="Kind").select_option("sql")
    dialog.get_by_role("combobox", name="Connection").fill(name)
    dialog.get_by_role("textbox", name="Query").fill("SELECT :n * 2 AS twice")
    dialog.get_by_role("button", name="Save").click()
    expect(dialog).to_have_count(0)

    server.client.publish(name, chain(node("query", "tool", tool=name)))
    run = server.http.post(f"/api/workflows/{name}/runs?wait=50", json={"input": {"n": 4}}).json()
    assert run["output"] == [{"twice": 8}]
