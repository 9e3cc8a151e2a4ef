from playwright.sync_api import expect

from tests.support.building import chain
from tests.support.home import steps
from tests.web.editor_page import EditorPage


def test_a_code_node_is_added_corrected_at_its_line_tried_and_published(page, server, name):
    server.publish(chain(input_schema={"examples": [{"n": 21}]}), name)
    editor = EditorPage(page, name).open()
    editor.select("start")
    editor.add("Code")
    expect(editor.field("Code")).to_contain_text("def main(input):")
    editor.button("Expand and try").click()
    dialog = page.get_by_role("dialog", name="Code")
    python = dialog.get_by_role("textbox", name="Code", exact=True)

    python.fill("")
    python.press_sequentially('def main(input):\nprint("Got", input)\nimport requests')
    expect(dialog.get_by_role("alert")).to_contain_text(
        'Line 3 of the code: the sandbox has no module "requests"'
    )
    expect(dialog.locator(".cm-lintRange-error").first).to_contain_text("import")
    python.press("Shift+Home")
    python.press_sequentially('return input["n"] * 2')
    python.press("Escape")
    expect(dialog.get_by_role("alert")).to_have_count(0)
    dialog.get_by_role("button", name="Try this node").click()

    expect(dialog.get_by_role("textbox", name="Output", exact=True)).to_have_text("42")
    expect(dialog.get_by_role("textbox", name="Log", exact=True)).to_have_text("Got {'n': 21}")
    dialog.get_by_role("button", name="Close").click()
    assert "code: |" in editor.saved_text()
    editor.publish()
    assert steps(server.client.wait(server.client.start(name, {"n": 4}).id))["code"].output == 8
