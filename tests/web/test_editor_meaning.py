import json
import re
from pathlib import Path

from playwright.sync_api import expect

from definitions.format import ORCHESTRATOR_EDGES, ORCHESTRATOR_ENDS
from tests.web.editor_page import EditorPage, parsed

EXAMPLES = Path(__file__).parents[2] / "examples"

AWKWARD = """\
variables:
  numbers: &numbers [1.0, 1e3, 12345678901234567890123, -0.0, 0x1F, 1., 007]
  again: *numbers
  texts: [no, "1.0", 12:30, 2024-01-01, "a\\u2028b\\x85", '', ~, "<<"]
  keys: {1.0: a, null: b, __proto__: c, 2: d, 1: e}
  folded: >
    One line
    and the same.

      Indented.
nodes:
  - {id: constructor, type: trigger}
  - &first {id: __proto__, type: transform, value: {big: 9007199254740993}, retry_backoff: 2.0}
  - {<<: *first, id: второй}
  - {id: done, type: output}
edges:
  - {source: constructor, target: __proto__}
  - {source: __proto__, target: второй}
  - {source: второй, target: done}
"""


def meaning(definition):
    """As text, in which 1.0 is not 1."""
    if definition.pop("mode", None):
        node = {"id": "orchestrator", "type": "orchestrator"} | definition.pop("orchestrator")
        definition |= {
            "nodes": [ORCHESTRATOR_ENDS[0], node, ORCHESTRATOR_ENDS[1]],
            "edges": ORCHESTRATOR_EDGES,
        }
    nodes = [{key: part for key, part in node.items() if key != "position"} for node in definition["nodes"]]
    return json.dumps(definition | {"nodes": nodes, "viewport": None}, sort_keys=True, indent=1)


def comments(text):
    return sorted(re.findall(r"(?m)^ *(#.*)", text))


def test_laying_out_and_saving_changes_neither_the_meaning_nor_the_comments_of_any_example(
    page, server, name
):
    files = [*EXAMPLES.glob("*.yaml"), *EXAMPLES.glob("connected/*.yaml")]
    assert len(files) > 10
    texts = [*(file.read_text() for file in files), AWKWARD, json.dumps(parsed(AWKWARD), indent="\t")]
    editor = EditorPage(page, name).open()
    for text in texts:
        editor.write(text)
        # It writes every node anew.
        editor.button("Auto layout").click()

        saved = editor.saved_text()
        assert all("position" in node for node in parsed(saved)["nodes"])
        assert meaning(parsed(saved)) == meaning(parsed(text))
        assert comments(saved) == comments(text)


def test_an_orchestrator_file_keeps_its_mode_while_only_its_block_is_edited(page, server, name):
    text = (EXAMPLES / "orchestrator.yaml").read_text()
    page.request.put(f"/api/drafts/{name}", data={"text": text})
    editor = EditorPage(page, name).open()
    expect(editor.nodes).to_have_count(3)

    editor.select("orchestrator")
    editor.field("Label").fill("Lead")

    assert editor.saved_text() == text.replace(
        "  budget_tokens: 20000\n", "  budget_tokens: 20000\n  label: Lead\n"
    )
