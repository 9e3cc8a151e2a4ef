import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel, ValidationError

from agent_nodes.errors import StepError
from agent_nodes.expressions import Condition, Mapping
from agent_nodes.limits import Limits

INPUT = {
    "zero": 0,
    "no": False,
    "empty": "",
    "nothing": None,
    "list": [1, 2, 3],
    "имя": "Ада",
    "my-key": 1,
    "where": "here",
    "*": "star",
    "lines": [{"sku": "a", "n": 1}, {"sku": "b", "n": 5}, {"sku": "c", "n": True}],
    "text": "{{ vars.least }} $.vars",
}
SCOPE = {"input": INPUT, "vars": {"least": 2}, "nodes": {"2-check": {"output": "ok"}}}


def evaluate(source, scope=SCOPE, **limits):
    return Mapping(source).evaluate(scope, Limits(**limits))


@pytest.mark.parametrize("source", [None, 5, 1.5, True, "", "$5 each", " $.input", {"a": [1, {"b": "c"}]}])
def test_what_is_neither_path_nor_template_is_literal(source):
    assert evaluate(source) == source
    assert Mapping(source).is_literal
    assert Mapping(source)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("$", SCOPE),
        ("$.input.имя", "Ада"),
        ("$.input.my-key", 1),
        ("$.input.where", "here"),
        ("$['input']['*']", "star"),
        ("$.nodes.2-check.output", "ok"),
        ("$.input.list[-1]\n", 3),
        ("$.input.list[*]", [1, 2, 3]),
        ("$.input.list[:1]", [1]),
        ("$.input.list[0,2]", [1, 3]),
        ("$.input.absent[*]", []),
        ("$.vars[:]", []),
        ("$..least", [2]),
        ("$.input.lines[?(@.n == 1)].sku", ["a"]),
        ("$.input.lines[?@.n > $.vars.least].sku", ["b"]),
        ("$.input.lines[?match(@.sku, '[bc]')].sku", ["b", "c"]),
    ],
)
def test_a_path_gives_one_value_or_a_list(path, value):
    assert evaluate(path) == value


@pytest.mark.parametrize("key", ["zero", "no", "empty", "nothing"])
def test_a_falsy_value_does_not_take_the_default(key):
    assert evaluate(f'$.input.{key} ?? "default"') is INPUT[key]


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("$.input.absent ?? null", None),
        ("$.input.nothing.deeper??-1.5", -1.5),
        ('$.input.list[9] ?? {"a": [true, "{{ b }}"]}', {"a": [True, "{{ b }}"]}),
        ("$.input['a ?? b'] ?? 'c ?? d'", "c ?? d"),
    ],
)
def test_an_absent_value_takes_the_default(source, value):
    assert evaluate(source) == value


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("$.input.wher.x", '$.input.wher.x is missing: $.input has no key "wher". Did you mean "where"?'),
        ("$.input.list[3]", "$.input.list[3] is missing: $.input.list is a list of 3."),
        ("$.input.list.0", "$.input.list.0 is missing: $.input.list is a list. Write [0] for an item."),
        ("$.input.where[0]", "$.input.where[0] is missing: $.input.where is text."),
    ],
)
def test_a_missing_value_is_explained_without_showing_values(path, message):
    with pytest.raises(StepError) as caught:
        evaluate({"a": [path]})

    assert caught.value.to_json() == {"code": "missing_value", "message": message}
    assert not caught.value.retryable


def test_data_is_neither_evaluated_nor_copied():
    result = evaluate({"a": "$.input.text", "b": "{{ input.text }}", "c": "$.input.lines"})

    assert result["a"] == result["b"] == "{{ vars.least }} $.vars"
    assert result["c"] is INPUT["lines"]


def test_a_template_gives_text_and_the_json_form_a_typed_value():
    source = ["{{ vars.least | plus: 1 }}", {"$json": "{{ vars.least | plus: 1 }}"}]

    assert evaluate(source) == ["3", 3]
    assert not Mapping("{{ 5 }}").is_literal


@pytest.mark.parametrize(
    ("source", "keys"),
    [
        ({"a": 1, "b": "$.input"}, ("a", "b")),
        ({}, ()),
        ({"$json": "{}"}, None),
        ("$.input", None),
        ([], None),
    ],
)
def test_only_an_object_has_keys(source, keys):
    assert Mapping(source).keys == keys


@pytest.mark.parametrize(
    ("source", "references"),
    [
        ("$.nodes.crm.output ?? 1", {("nodes", "crm")}),
        ("$['nodes']['a b']", {("nodes", "a b")}),
        ("$.nodes.*.output", {("nodes", None)}),
        ("$.nodes..output", {("nodes", None)}),
        ("$.nodes['a','b']", {("nodes", None)}),
        (["$", "$..x", "$.*.x"], {(None, None)}),
        ("$.input[?@.n > length($.nodes.a.output)]", {("input", None), ("nodes", "a")}),
        ({"a": ["{{ vars.x }}"], "b": {"$json": "{{ secrets.key }}"}}, {("vars", "x"), ("secrets", "key")}),
    ],
)
def test_references_name_all_that_is_read(source, references):
    assert Mapping(source).references == references


def test_every_bad_leaf_is_reported_with_its_place():
    with pytest.raises(ValueError) as caught:
        Mapping({"a": "$.input[", "fine": 1, "b": [0, {"c": "{{ x | upcas }}"}], "d": {"$json": 1}})

    first, second, third = str(caught.value).splitlines()
    assert first.startswith('At a: The path "$.input[" ends too soon')
    assert second.startswith("At b[1].c: ") and second.endswith('Did you mean "upcase"?')
    assert third.startswith('At d: "$json" takes a template')


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("$.input.a + 1", "Arithmetic belongs in a template"),
        ("$.input.a ?? none", "Put text in quotes"),
        ("$.input.a ?? 1e999", "too large"),
        ("$.input[?@.a = 1]", 'Compare with "=="'),
        ("$.input[?lenght(@) > 1]", 'Did you mean "length"?'),
        (r"$.input[?match(@, '\\d')]", "RFC 9485"),
        ("$.input.{{ key }}", "A template cannot be used here"),
        ("$" + "[?@" * 200 + "]" * 200, "nested more than 100 deep"),
        ({"$json": "1", "other": 2}, "no other key"),
        ({1: "a"}, "is not text"),
        (float("nan"), "not a JSON value"),
    ],
)
def test_a_bad_mapping_is_refused_with_advice(source, complaint):
    with pytest.raises(ValueError) as caught:
        Mapping(source)

    assert complaint in str(caught.value)


def test_a_path_that_multiplies_its_work_is_stopped():
    with pytest.raises(StepError, match="MAX_TEMPLATE_SECONDS"):
        evaluate("$" + "..[?$" * 12 + "..x" + "]" * 12, max_template_seconds=0.05)


class Config(BaseModel):
    value: Mapping
    when: Condition


def test_a_config_model_keeps_expressions_as_written():
    written = {"value": {"a": ["$.input", None]}, "when": True}

    assert Config.model_validate(written).model_dump(mode="json") == written
    assert Config.model_validate({"value": None, "when": "true"}).value.source is None
    assert Config.model_json_schema()["properties"]["value"] == {"title": "Value"}
    with pytest.raises(ValidationError, match=r"1 validation error(?s:.*)A condition is text"):
        Config.model_validate({"value": 1, "when": 1})


def test_importing_the_package_does_not_import_liquid():
    code = "import sys, agent_nodes.expressions; print('liquid' in sys.modules)"

    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2]).strip()
        == b"False"
    )
