from playwright.sync_api import expect

from tests.web.editor_page import EditorPage

NAMES = """\
input_schema: {examples: [[Ada, Bo]]}
nodes:
  - {id: start, type: trigger}
  # One for each person.
  - {id: all, type: map, items: $.input, each: {type: transform, value: "Dear {{ item }}"}}
  - {id: done, type: output}
edges:
  - {source: start, target: all}
  - {source: all, target: done}
"""


def test_a_maps_body_becomes_a_private_child_that_is_edited_tried_and_published_in_place(page, server, name):
    editor = EditorPage(page, name).open()
    breadcrumb = page.get_by_role("navigation", name="Breadcrumb")
    editor.write(NAMES)
    editor.select("all")
    editor.button("New private child").click()
    expect(breadcrumb).to_contain_text("all_item")
    expect(editor.source).to_contain_text("all_item:")

    # A problem leads from the parent to its field in the child.
    breadcrumb.get_by_role("button", name=name).click()
    editor.problems.get_by_text('In "all_item": Node "transform" reads "item"').click()
    editor.field("Value").fill("Dear {{ input }}")
    expect(editor.validation).to_have_text("No problems")

    editor.panel.get_by_role("tab", name="Try and pin").click()
    editor.field("Input").fill("Cy")
    editor.button("Try this node").click()
    expect(editor.field("Output")).to_have_text("Dear Cy")
    editor.button("Pin this output").click()
    expect(editor.button("Remove the pin")).to_be_visible()

    editor.edge("transform", "done").press("Enter")
    editor.add("Transform")
    editor.field("Value").fill("{{ input }}!")
    # The click that leaves the child also ends the rename, which must still happen in the child.
    editor.field("Id").fill("shout")
    breadcrumb.get_by_role("button", name=name).click()
    expect(editor.node("all")).to_be_visible()
    editor.button("Undo").click()
    expect(editor.node("transform_2")).to_be_attached()
    editor.button("Redo").click()
    expect(editor.node("shout")).to_be_attached()

    editor.field("Name").fill("greet")
    editor.field("Name").press("Enter")
    expect(breadcrumb).to_contain_text("greet")
    assert "# One for each person." in editor.saved_text()
    assert [pin["node"] for pin in page.request.get(f"/api/workflows/{name}/pins").json()["items"]] == [
        "greet.transform"
    ]
    page.reload()
    expect(editor.node("shout")).to_be_attached()
    editor.publish()

    run = page.request.post(f"/api/workflows/{name}/runs?wait=60", data={"input": ["Ada", "Bo"]}).json()
    assert run["output"] == ["Dear Ada!", "Dear Bo!"]
    page.goto(f"/runs/{run['children'][0]['id']}")
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"{name} › greet")
    page.get_by_role("link", name="Workflow", exact=True).click()
    expect(breadcrumb).to_contain_text("greet")
