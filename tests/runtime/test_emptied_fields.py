import pytest

from agent_runtime.services.decisions import fill_form
from tests.runtime.helpers import refused

FORM = {
    "properties": {
        "text": {"type": "string"},
        "sum": {"type": "number"},
        "tip": {"type": "number"},
        "note": {"type": "string"},
        "code": {"type": "string", "minLength": 3},
        "limit": {"type": ["number", "null"]},
        "payee": {"$ref": "#/$defs/payee"},
    },
    "required": ["text", "sum"],
    "$defs": {"payee": {"type": "object", "required": ["name"]}},
}
VALUES = {"text": "Hi", "sum": 5, "tip": 1, "note": "n", "code": "abc", "limit": 9, "payee": {"name": "Ada"}}


@pytest.mark.parametrize(
    ("edited", "name"),
    [
        ({"text": ""}, "text"),
        ({"text": " \n"}, "text"),
        ({"sum": None}, "sum"),
        ({"payee": {"name": ""}}, "payee.name"),
    ],
)
def test_an_emptied_required_field_is_refused_by_name(edited, name):
    with refused("invalid_fields") as refusal:
        fill_form(FORM, VALUES, edited, "approve")

    assert f'"{name}" is required' in refusal.value.message


def test_an_emptied_optional_field_is_left_out_unless_the_form_takes_it_empty():
    fields = fill_form(FORM, VALUES, {"tip": None, "code": "", "note": "", "limit": None}, "approve")

    assert fields == {"text": "Hi", "sum": 5, "note": "", "limit": None, "payee": {"name": "Ada"}}


def test_no_emptied_field_holds_up_a_rejection_whose_fields_still_fit_the_form():
    fields = fill_form(FORM, VALUES, {"text": "", "sum": None, "tip": None}, "reject")

    assert (fields["text"], fields["sum"], "tip" in fields) == ("", 5, False)
