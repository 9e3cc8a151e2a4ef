import json

import pytest

from agent_nodes.errors import StepError
from agent_nodes.expressions import JsonTemplate
from agent_nodes.limits import Limits

AWKWARD = ['x", "admin": true, "y": "', "\\", '\\"', "a\nb\t\0", "1, 2", "]}", "", "é二", "{{ x }}", "null"]


def evaluate(source, x=None):
    return JsonTemplate(source).evaluate({"x": x, "xs": [x, x]}, Limits())


@pytest.mark.parametrize("x", AWKWARD)
@pytest.mark.parametrize(
    "value",
    [
        '"{{ x }}"',
        "{{ x }}",
        "{{ x | json }}",
        "{{ x | append: '' }}",
        '"{% echo x %}"',
        "{% cycle x, 1 %}",
        '"{% cycle x, 1 %}"',
        "{% assign y = x | json %}{{ y }}",
        '{% capture y %}{{ x }}{% endcapture %}"{{ y }}"',
        "{% capture y %}{{ x }}{% endcapture %}{{ y }}",
        "{% capture y %}{{ x }}{% endcapture %}{{ y | json }}",
        '{% capture y %}"{{ x }}"{% endcapture %}{{ y }}',
        '"{% ifchanged %}{{ x }}{% endifchanged %}"',
        '{% ifchanged %}"{{ x }}"{% endifchanged %}',
    ],
)
def test_text_stays_one_value_whatever_it_holds(value, x):
    assert evaluate('{"a\\"": ' + value + ', "b": 1}', x) == {'a"': x, "b": 1}


@pytest.mark.parametrize("x", [*AWKWARD, None, False, 1.5, [1, '"'], {"k": ["é"]}])
def test_a_value_keeps_its_type_outside_quotes_and_is_text_inside(x):
    source = '[{{ x }}, {{ x | json }}, "a {{ x | json }}"]'

    assert evaluate(source, x) == [x, x, "a " + json.dumps(x, ensure_ascii=False)]


@pytest.mark.parametrize("x", AWKWARD)
def test_a_loop_builds_a_list(x):
    source = '[{% for y in xs %}{"v": "{{ y }}"}{% unless forloop.last %},{% endunless %}{% endfor %}]'

    assert evaluate(source, x) == [{"v": x}, {"v": x}]


def test_json_that_a_filter_has_changed_is_only_text():
    assert evaluate("""[{{ x | json | remove: '"' }}]""", "1, 2") == ["1, 2"]


def test_a_capture_with_quotes_of_its_own_is_text_inside_quotes():
    assert evaluate('{% capture y %}Say "{{ x }}"{% endcapture %}["{{ y }}"]', "hi") == ['Say "hi"']


@pytest.mark.parametrize(
    ("source", "x"),
    [
        ('["\\{{ x }}"]', '", "hunter2'),
        ('{"hunter2": false, "{{ x }}": true}', "hunter2"),
        ("[{{ x }},]", "hunter2"),
        ("[{{ x }}e999]", 1),
        ("[NaN, {{ x }}]", 1),
    ],
)
def test_what_is_not_plain_json_fails_without_being_shown(source, x):
    with pytest.raises(StepError) as caught:
        evaluate(source, x)

    assert caught.value.code == "invalid_json"
    assert "hunter2" not in caught.value.message


def test_a_template_without_markup_is_checked_when_it_is_read():
    assert evaluate('{"a": {"b": 1}}') == {"a": {"b": 1}}
    with pytest.raises(ValueError, match="does not give JSON"):
        JsonTemplate("{a: 1}")
