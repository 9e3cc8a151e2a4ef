import pytest

from agent_nodes.errors import StepError
from agent_nodes.expressions import UrlTemplate
from agent_nodes.limits import Limits

BASE = "http://crm.example/v1"


def url(source, value="a/b?c#é"):
    scope = {
        "input": {"id": value, "ids": [value], "region": "eu"},
        "nodes": {"a": {"output": value}},
        "run": {"id": value},
        "item": value,
        "output": value,
        "vars": {"base": BASE, "hosts": {"eu": BASE}, "up": "..", "root": "item"},
        "secrets": {"base": BASE},
    }
    return UrlTemplate(source).evaluate(scope, Limits())


PRINTS_DATA = [
    "{{ input.id }}",
    "{{ nodes.a.output }}",
    "{{ run.id }}",
    "{{ item }}",
    "{% echo output %}",
    "{% cycle item %}",
    "{{ [vars.root] }}",
    "{{ input.id | downcase }}",
    "{{ vars.absent | default: input.id }}",
    "{{ '' | append: input.id }}",
    "{{ input.id | url_encode }}",
    "{{ input.id | url_encode | replace: '+', '%20' }}",
    "{{ input.id | url_encode | url_decode }}",
    "{% assign x = input.id %}{% assign y = x %}{{ y }}",
    "{% assign x = input.id | url_encode %}{{ x }}",
    "{% assign vars = input %}{{ vars.id }}",
    "{% if false %}{% assign item = 'a' %}{% endif %}{{ item }}",
    "{% capture x %}{{ input.id }}{% endcapture %}{{ x }}",
    "{% capture x %}{{ input.id }}{% endcapture %}{{ x | strip }}",
    "{% ifchanged %}{{ input.id }}{% endifchanged %}",
    "{% for x in input.ids %}{{ x }}{% endfor %}",
    "{% assign x = '' %}{% for i in (1..2) %}{{ x }}{% assign x = input.id %}{% endfor %}",
]


@pytest.mark.parametrize("markup", PRINTS_DATA)
def test_data_is_encoded_exactly_once(markup):
    assert url("{{ secrets.base }}/" + markup) == f"{BASE}/a%2Fb%3Fc%23%C3%A9"


@pytest.mark.parametrize("value", [".", ".."])
@pytest.mark.parametrize("markup", PRINTS_DATA)
def test_data_cannot_climb_the_path(markup, value):
    with pytest.raises(StepError, match="segment") as caught:
        url("{{ secrets.base }}/" + markup + "/orders", value)

    assert caught.value.code == "template_error"


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("/{{ item }}{{ item }}/", "."),
        ("/.{{ item }}?a", "."),
        ("/%{{ item }}", "2e"),
        ("{{ item | url_encode | prepend: '/a/' }}\n", ".."),
    ],
)
def test_data_cannot_complete_a_climbing_segment(source, value):
    with pytest.raises(StepError, match="segment"):
        url(BASE + source, value)


def test_dots_are_harmless_elsewhere():
    source = "{{ vars.base }}/{{ vars.up }}/../a{{ item }}?q=/{{ item }}"

    assert url(source, "..") == f"{BASE}/../../a..?q=/.."


@pytest.mark.parametrize(
    "source",
    [
        "{{ vars.base }}/{{ item }}",
        "{{ vars.hosts[input.region] }}/{{ item }}",
        "{{ vars.base | append: '/' }}{{ item }}",
        "{% assign base = secrets.base %}{{ base }}/{{ item }}",
        "{% capture whole %}{{ vars.base }}/{{ item }}{% endcapture %}{{ whole }}",
    ],
)
def test_variables_secrets_and_literal_text_are_not_encoded(source):
    assert url(source, "a b") == f"{BASE}/a%20b"
