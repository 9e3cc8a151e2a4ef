"""What a sender types becomes the value that the schema asks for, or a problem beside its field."""

import pytest

from agent_runtime.services.form_fields import InvalidFieldsError, SenderForm

ADDRESS = {"type": "object", "required": ["city"], "properties": {"city": {"type": "string"}, "zip": {}}}
TREE = {"type": "object", "properties": {"name": {"type": "string"}, "child": {"$ref": "#/$defs/tree"}}}


def read(schema, *texts, name="x", required=()):
    form = {"properties": {"x": schema}, "required": list(required), "$defs": {"at": ADDRESS, "tree": TREE}}
    return SenderForm(form).read({name: texts}, lambda digests: [])


@pytest.mark.parametrize(
    ("schema", "texts", "value"),
    [
        ({"type": "string"}, [" 007 "], "007"),
        ({"type": "integer"}, ["007"], 7),
        ({"type": "integer"}, ["12345678901234567890"], 12345678901234567890),
        ({"type": "number"}, ["-.5"], -0.5),
        ({"type": "boolean"}, ["No"], False),
        ({"enum": [1, 2]}, ["2"], 2),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, ["0"], 0),
        ({"type": "array", "items": {"type": "number"}}, ["1\r\n\r\n2.5\n"], [1, 2.5]),
        ({"type": "array", "items": {"enum": ["a", "b", "c"]}}, ["a", "c"], ["a", "c"]),
        ({"type": "object"}, ['{"a": 1}'], {"a": 1}),
        ({"type": "integer", "readOnly": True, "default": 5}, ["9"], 5),
    ],
)
def test_text_becomes_the_schemas_type(schema, texts, value):
    assert read(schema, *texts) == {"x": value}


@pytest.mark.parametrize(
    ("schema", "text", "problem"),
    [
        ({"type": "string"}, "  ", "This is required."),
        ({"type": "number"}, "1,5", "with no comma"),
        ({"type": "number"}, "NaN", "Write a number"),
        ({"type": "number", "maximum": 5}, "6", "6 is greater than the maximum of 5."),
        ({"type": "string", "format": "email"}, "ada", "is not a 'email'"),
        ({"type": "boolean", "const": True}, "No", "Choose one of the options."),
        ({"type": "object"}, "[" * 100_000, "Write JSON"),
        ({"type": "array"}, '[{"file": "a", "name": "a", "content_type": "", "size": 1}]', "A file cannot"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_problem_names_its_field(schema, text, problem):
    with pytest.raises(InvalidFieldsError) as refusal:
        read(schema, text, required=["x"])

    [found] = refusal.value.problems
    assert found.field == "x"
    assert problem in found.message


def test_an_optional_group_is_left_out_until_something_is_typed_into_it():
    address = {"$ref": "#/$defs/at"}

    assert read(address) == {}
    assert read(address, "Oslo", name="x.city") == {"x": {"city": "Oslo"}}
    assert read({"$ref": "#/$defs/tree"}, "Oak", name="x.child.name") == {"x": {"child": {"name": "Oak"}}}
    with pytest.raises(InvalidFieldsError) as refusal:
        read(address, "0150", name="x.zip")
    assert [each.field for each in refusal.value.problems] == ["x.city"]


def test_a_schema_that_is_no_object_makes_one_field_and_no_schema_makes_none():
    assert SenderForm({"type": "string"}).read({"input": ["Hello"]}, list) == "Hello"
    assert SenderForm(None).read({"is_admin": ["Yes"]}, list) == {}
