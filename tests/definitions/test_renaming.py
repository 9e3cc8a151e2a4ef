import pytest

from definitions.editing import rewrites


def rewritten(node, ids, sources=("old",)):
    document = {"nodes": [{"id": "it"} | node], "edges": [{"source": id, "target": "it"} for id in sources]}
    return {tuple(found.path[2:]): found.text for found in rewrites(document, ids)}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("$.nodes.old.output.old", "$.nodes.new.output.old"),
        ("$['nodes']['old'] ?? \"nodes.old\"", "$['nodes']['new'] ?? \"nodes.old\""),
        (
            "nodes.old: {{ nodes.old.output }}{{ nodes['old'] }}",
            "nodes.old: {{ nodes.new.output }}{{ nodes['new'] }}",
        ),
        ("{% raw %}{{ nodes.old }}{% endraw %}", None),
        ("$.nodes.old-one.output", None),
        ("$.input.old", None),
        ("old", None),
    ],
)
def test_only_what_reads_the_node_is_rewritten(before, after):
    found = rewritten({"type": "transform", "value": {"a": [before]}}, {"old": "new"})
    assert found == ({("value", "a", 0): after} if after else {})


def test_conditions_lists_of_ids_and_json_templates_follow():
    ids = {"old": "new"}
    assert rewritten({"type": "condition", "when": "$.nodes.old.output == 'old'"}, ids) == {
        ("when",): "$.nodes.new.output == 'old'"
    }
    assert rewritten({"type": "output", "include": ["other", "old"]}, ids) == {("include", 1): "new"}
    assert rewritten({"type": "output", "value": {"$json": "[{{ nodes.old | json }}]"}}, ids) == {
        ("value", "$json"): "[{{ nodes.new | json }}]"
    }


def test_an_id_that_cannot_follow_a_dot_gets_brackets():
    node = {"type": "transform", "value": "{{ nodes.old.output }}"}

    assert rewritten(node, {"old": "12"}) == {("value",): "{{ nodes.12.output }}"}
    assert rewritten(node, {"old": "a b"}) == {("value",): '{{ nodes["a b"].output }}'}


def test_the_input_made_from_several_edges_follows_but_not_that_of_a_nested_node():
    node = {"type": "map", "items": "$.input.old", "each": {"type": "transform", "value": "$.input.old"}}
    assert rewritten(node, {"old": "new"}, sources=("old", "other")) == {("items",): "$.input.new"}
