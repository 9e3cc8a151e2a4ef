import pytest

from agent_nodes.errors import StepError
from agent_nodes.expressions import JsonTemplate, Template, UrlTemplate
from agent_nodes.limits import Limits

SCOPE = {"input": {"text": "x" * 100_000, "texts": ["x" * 100_000], "tags": "<a " * 1_000_000}}


def refusal(source, kind=Template, **limits):
    """Time is generous unless a test sets it, so that on a slow machine the same limit is met first."""
    with pytest.raises(StepError) as caught:
        kind(source).evaluate(SCOPE, Limits(**{"max_template_seconds": 120, **limits}))
    assert caught.value.code == "limit_exceeded"
    return caught.value.message


def repeated(body, times=100):
    return f"{{% for i in (1..{times}) %}}{body}{{% endfor %}}"


@pytest.mark.parametrize(
    "source",
    [
        "{{ (1..1000000000) | join }}",
        "{% for i in (1..1000000000) reversed %}{% endfor %}",
        "{% if (1..1000000000000) contains 'a' %}{% endif %}",
        "{{ input.tags | split: '' | size }}",
    ],
)
def test_a_huge_sequence_is_refused_before_it_is_made(source):
    assert "1,000,000 (DAGWRIGHT_MAX_TEMPLATE_ITERATIONS)" in refusal(source)


@pytest.mark.parametrize(
    "source",
    [
        repeated(repeated("", 10), 10),
        repeated("", 60) * 2,
        repeated("{% tablerow j in (1..60) %}{% endtablerow %}", 2),
    ],
)
def test_the_iterations_of_all_loops_add_up(source):
    assert "MAX_TEMPLATE_ITERATIONS" in refusal(source, max_template_iterations=100)


def test_only_iterations_that_happen_count():
    template = Template(repeated(repeated("x{% break %}"), 50))

    assert template.evaluate({}, Limits(max_template_iterations=100)) == "x" * 50


@pytest.mark.parametrize(
    "source",
    [
        repeated("{{ input.text }}", 1_000),
        "{% assign s = 'x' %}" + repeated("{% assign s = s | append: s %}"),
        "{% assign s = 'x' %}" + repeated("{% capture s %}{{ s }}{{ s }}{% endcapture %}"),
        "{% assign a = input.texts %}" + repeated("{% assign a = a | concat: a %}"),
        "{{ input.text | replace: 'x', input.text }}",
        "{{ (1..1000000) | join: input.text }}",
        "".join(f"{{% assign v{number} = input.text | upcase %}}" for number in range(100)),
    ],
    ids=lambda source: source[:80],
)
@pytest.mark.parametrize("kind", [Template, JsonTemplate, UrlTemplate])
def test_no_value_grows_past_the_size_limit(source, kind):
    assert "MAX_VALUE_BYTES" in refusal(source, kind, max_value_bytes=1_000_000)


def test_size_is_counted_in_bytes():
    assert Template("{{ 'éé' }}é").evaluate({}, Limits(max_value_bytes=6)) == "ééé"
    assert "MAX_VALUE_BYTES" in refusal("{{ 'éé' }}é", max_value_bytes=5)


@pytest.mark.parametrize(
    "source",
    [
        repeated(repeated("", 1_000_000), 1_000_000),
        "{% case 1 %}{% when 1, 1, 1, 1 %}" * 25 + "{% endcase %}" * 25,
        "{{ input.tags | replace: 'a', 'script' | strip_html }}",
    ],
    ids=["loops", "no loop", "one filter"],
)
def test_endless_work_is_stopped(source):
    assert "MAX_TEMPLATE_SECONDS" in refusal(source, max_template_seconds=0.2, max_template_iterations=10**15)


def test_a_number_cannot_be_squared_without_end():
    with pytest.raises(StepError, match="too large"):
        Template("{% assign n = 9 %}" + repeated("{% assign n = n | times: n %}")).evaluate({}, Limits())


def test_uniq_copes_with_a_long_list():
    template = Template("{{ (1..200000) | reverse | uniq | size }}")

    assert template.evaluate({}, Limits(max_template_seconds=120)) == "200000"
