import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agent_nodes.errors import StepError
from agent_nodes.expressions import Template
from agent_nodes.limits import Limits

SCOPE = {
    "input": {"name": "Ada", "имя": "Ада", "नाम": "एडा", "limit": 5, "rows": [{"é": True}, {"é": None}, {}]},
    "nodes": {name: {"output": name} for name in ("my-node", "2-check", "7", "-", "in")},
    "secrets": {"key": "hunter2"},
}


def render(source, scope=SCOPE):
    return Template(source).evaluate(scope, Limits())


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("no markup: $.input }} %}\r\n", "no markup: $.input }} %}\r\n"),
        ("{{ input.имя }}\r\n{{ input.नाम }} {{ input.limit }}\n", "Ада\r\nएडा 5\n"),
        ("{{ 'input.limit' }} {{ 1.5 }} {{ (4..input.limit) | join }}", "input.limit 1.5 4 5"),
        ("{% liquid\n# it's\necho input.limit\n# it's\n%}", "5"),
        ("{{ input.rows }}", '[{"é": true}, {"é": null}, {}]'),
        ("{{ input.rows | join: ';' }}", '{"é": true};{"é": null};{}'),
        ("{{ 'x' | append: input.rows[0] | append: nil | upcase }}", 'X{"É": TRUE}'),
        ("{{ input.rows | map: 'é' | compact }}", "[true]"),
        ("{{ input.rows[0] | json: 1 }} {{ input.имя | json }}", '{\n "é": true\n} "Ада"'),
        ("[{{ input.rows[1].é }}]", "[]"),
        ("{% if input.x.y %}a{% elsif input.x != blank %}b{% else %}c{% endif %}", "c"),
        ("{{ input.x | default: input.y | default: 'none' }}", "none"),
        ("{% assign x = input.x %}{% unless x.y %}no{% endunless %}", "no"),
        ("{% capture space %} {% endcapture %}a{{ space }}b", "a b"),
    ],
)
def test_a_template_gives_text(source, text):
    assert render(source) == text


@pytest.mark.parametrize("node", SCOPE["nodes"])
def test_any_node_id_can_follow_a_dot(node):
    source = "{{ nodes." + node + ".output }}"

    assert render(source) == node
    assert Template(source).references == {("nodes", node)}


@pytest.mark.parametrize(
    "source",
    [
        "{{ input.nme }}",
        "{% echo input.nme %}",
        "{{ input.nme | json }}",
        "{{ input.nme | plus: 1 }}",
        "{{ 'a' | append: input.nme }}",
        "{% assign x = input.nme %}{{ x }}",
        "{% for x in input.nme %}{% endfor %}",
    ],
)
def test_using_a_missing_value_fails_and_offers_the_nearest_key(source):
    with pytest.raises(StepError) as caught:
        render(source)

    assert caught.value.code == "missing_value"
    assert caught.value.message == 'input.nme is missing: input has no key "nme". Did you mean "name"?'


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("{{ input[secrets.key] }}", "missing_value"),
        ("{{ secrets.key.x }}", "missing_value"),
        ("{{ input.name.__class__ }}", "missing_value"),
        ("{{ input.items }}", "missing_value"),
        ("{{ input.rows | compact: secrets.key }}", "template_error"),
        ("{{ secrets.key | base64_decode }}", "template_error"),
        ("{{ secrets.key | sum }}", "template_error"),
        ("{{ 1 | divided_by: 0 }}", "template_error"),
        ("{{ 'inf' | plus: 1 }}", "template_error"),
        ("{% if secrets.key > 1 %}{% endif %}", "template_error"),
        ("{% break %}", "template_error"),
        ("{% for i in (1..2) %}{% for j in forloop %}{% endfor %}{% endfor %}", "template_error"),
    ],
)
def test_a_failure_is_a_step_error_that_shows_no_value(source, code):
    with pytest.raises(StepError) as caught:
        render(source)

    assert caught.value.code == code
    assert "hunter2" not in caught.value.message
    assert not caught.value.retryable


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        (
            "a\n{{ x | upcas }}",
            'line 2 of the template, "{{ x | upcas }}": there is no filter "upcas". Did you',
        ),
        ("{{ x | append }}", 'the filter "append" is given the wrong arguments'),
        ("{% asign x = 1 %}", 'Did you mean "assign"?'),
        ("{% if x %}{% elif y %}{% endif %}", 'Liquid calls it "elsif"'),
        ("{% if x %}", "endif"),
        ("{{ x", "expected '}}'"),
        ("{{ $.input.x }}", 'write "input.x"'),
        ("{% include 'a' %}", "cannot read files"),
        ("{% liquid render 'a' %}", "cannot read files"),
    ],
)
def test_a_bad_template_is_refused_with_advice(source, advice):
    with pytest.raises(ValueError) as caught:
        Template(source)

    assert advice in str(caught.value)


@pytest.mark.parametrize(
    ("source", "references"),
    [
        ("{{ input }} {{ sumary.x }}", {("input", None), ("sumary", "x")}),
        ("{{ nodes[vars.which].output }}", {("nodes", None), ("vars", "which")}),
        ("{{ [vars.root].a }}", {(None, None), ("vars", "root")}),
        ("{% assign all = nodes %}{{ all.a.output }}", {("nodes", None)}),
        ("{{ 1 | plus: secrets.a }}{% cycle vars.b, 2 %}", {("secrets", "a"), ("vars", "b")}),
        ("{% case vars.a %}{% when vars.b %}{% endcase %}", {("vars", "a"), ("vars", "b")}),
        ("{% for item in (1..vars.n) %}{{ item }}{{ forloop.index }}{% endfor %}", {("vars", "n")}),
        ("{% capture c %}{% increment i %}{% endcapture %}{{ c }}{{ i }}", set()),
        ("{% for i in (1..2) %}{{ last | default: 0 }}{% assign last = i %}{% endfor %}", set()),
        ("{% assign nodes = input.nodes %}{{ nodes.a }}", {("input", "nodes")}),
        ("{% if false %}{% assign nodes = 1 %}{% endif %}{{ nodes.a }}", {("nodes", "a")}),
    ],
)
def test_references_are_what_is_read_from_the_scope(source, references):
    assert Template(source).references == references


def test_one_template_serves_many_threads_and_changes_no_scope():
    template = Template(
        "{% assign input = input | reverse %}{% for i in input %}{% increment n %}{{ i }}{% endfor %}"
    )
    scopes = [{"input": [number, "x"]} for number in range(200)]

    with ThreadPoolExecutor(8) as pool:
        texts = list(pool.map(lambda scope: template.evaluate(scope, Limits()), scopes))

    assert texts == [f"0x1{number}" for number in range(200)]
    assert scopes == [{"input": [number, "x"]} for number in range(200)]


def test_the_manuals_examples_give_what_it_says():
    page = (Path(__file__).parents[2] / "docs/reference/expressions.md").read_text(encoding="utf-8")
    examples = re.findall(r"^\| `(\{\{ [\d\"].*\}\})` \| `(.*)` \|$", page.replace("\\|", "|"), re.MULTILINE)

    assert len(examples) > 10
    assert [(source, render(source)) for source, _ in examples] == examples
