"""Dagster's "Open in Launchpad" starts a new run with the input and the variables of an earlier one."""

import pytest

from tests.support.building import chain, output

ECHO = chain(
    output(value=["$.input", "$.vars.word"]), variables={"word": "Hi"}, input_schema={"examples": ["example"]}
)
VALUES = {
    "short": {"who": "Ada"},
    "long": "x" * 5_000,
    "null": None,
    "unicode_line_break": "a\x85b",
    "reserved_key": {"__class__": "User"},
    "like_yaml": ["on", "1e3", "010", "2030-01-01", "null", "a: b\n c ", "1:30", "é\r\n\t😀"],
    "numbers": [1e22, 1e-7, 2**53 + 1],
}


@pytest.mark.parametrize("value", VALUES.values(), ids=VALUES)
def test_the_input_and_the_variables_are_kept(server, ui, name, value):
    ui.publish(ECHO, name)
    first = server.client.start(name, value, variables={"word": value})

    second = ui.settled(ui.launch_again(name, first.id))

    assert second.output == [value, value]


def test_a_long_input_is_named_by_the_run_itself_and_short_variables_can_be_edited(server, ui, name):
    ui.publish(ECHO, name)
    first = server.client.start(name, VALUES["long"])

    second = ui.settled(ui.launch(name, {"input_from_run": first.id, "variables": {"word": "Ho"}}))

    assert second.output == [VALUES["long"], "Ho"]
    config = ui.ended(second.id).fields["runConfig"]["resources"]["workflow"]["config"]
    assert config == {"input_from_run": second.id, "variables": {"word": "Ho"}}


def test_a_value_that_cannot_be_taken_from_a_run_is_refused_with_the_reason(server, ui, name):
    ui.publish(ECHO, name)
    first = server.client.start(name, "given")

    deleted = ui.launch(name, {"input_from_run": "deleted"})
    both = ui.launch(name, {"variables_from_run": first.id, "variables": {"word": "Ho"}})

    assert 'no run "deleted"' in deleted["message"]
    assert "Remove one of them" in both["message"]
