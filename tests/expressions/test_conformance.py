"""The JSONPath compliance suite and Golden Liquid. `pytest -s` prints the counts that the manual gives."""

import json
import re
from collections import Counter
from pathlib import Path

import liquid
import pytest

from agent_nodes.errors import StepError
from agent_nodes.expressions import Template
from agent_nodes.expressions.paths import ABSENT, PathBuilder, parse
from agent_nodes.limits import Limits

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT.parent / "shared" / "data"

NOT_A_NUMBER = re.compile(r'(the filter "\w+"|a range) needs a number( for each item)?, but was given')
OTHER_RESULTS = {
    # By a case's template: the rule that it differs by, and what it gives here.
    "{% if '2' > 1 %}true{% else %}false{% endif %}": ("text that is a number is one", "true"),
    "{{ '-1152098955' | date: '%m/%d/%Y' }}": ("text that is a number is one", "06/29/1933"),
}


def cases(name):
    if not (DATA / name).exists():
        pytest.skip(f"{name} is another project's test data, and is not in {DATA}")
    return json.loads((DATA / name).read_text(encoding="utf-8"))["tests"]


def report(title, counts):
    print(f"\n{title}: {counts.total()} cases")
    for verdict, count in counts.most_common():
        print(f"{count:6} {verdict}")


def canonical(value):
    # As text, because in Python True == 1.
    return json.dumps(value, sort_keys=True)


def judge_selector(case):
    try:
        path, _ = parse(case["selector"], "mapping", PathBuilder())
    except ValueError:
        return "invalid, refused" if case.get("invalid_selector") else "valid, refused"
    if case.get("invalid_selector"):
        return f"invalid, accepted: {case['selector']!r}"
    found = path.look_up(case["document"], Limits())
    if path.is_singular:
        found = [] if found is ABSENT else [found]
    expected = case.get("results") or [case["result"]]
    return "valid, same result" if canonical(found) in map(canonical, expected) else f"wrong: {case['name']}"


def test_every_valid_selector_gives_the_suites_result_and_invalid_ones_are_refused():
    counts = Counter(map(judge_selector, cases("cts.json")))
    report("JSONPath compliance suite", counts)

    assert counts == {
        "valid, same result": 456,
        "invalid, refused": 244,
        # A node's id may start with a digit, and space around a path is ignored.
        "invalid, accepted: '$.1'": 1,
        "invalid, accepted: ' $'": 1,
        "invalid, accepted: '$ '": 1,
    }


def uses_an_include(case):
    return bool({"include", "render"} & set(liquid.parse(case["template"]).tag_names(include_partials=False)))


def uses_an_undefined_value(case):
    """Ask plain python-liquid whether an undefined value is printed, looped over or given to a filter."""

    def strictly(function):
        def checked(*values, **options):
            for value in values:
                if liquid.is_undefined(value):
                    value.poke()
            return function(*values, **options)

        checked.__dict__.update(getattr(function, "__dict__", {}))
        return checked

    plain = liquid.Environment(undefined=liquid.FalsyStrictUndefined)
    plain.filters.update({name: strictly(one) for name, one in plain.filters.items() if name != "default"})
    try:
        plain.from_string(case["template"]).render(case.get("data", {}))
    except liquid.exceptions.UndefinedError:
        return True
    return False


def is_the_expected_list_as_json(text, expected):
    """Liquid prints a list as its items run together."""
    try:
        items = json.loads(text)
    except ValueError:
        return False
    return isinstance(items, list) and "".join(map(str, items)) in expected


def judge_template(case):
    expected = case.get("results") or [case.get("result")]
    try:
        text = Template(case["template"]).evaluate(case.get("data", {}), Limits())
    except (ValueError, StepError) as error:
        if case.get("invalid"):
            return "pass"
        if "cannot read files" in str(error) and uses_an_include(case):
            return "differs: no includes"
        if getattr(error, "code", None) == "missing_value" and uses_an_undefined_value(case):
            return "differs: an undefined value fails"
        if NOT_A_NUMBER.search(str(error)):
            return "differs: what is not a number is not 0"
        if 'obj has no key "first"' in str(error):
            return "differs: an object's first is its key"
    else:
        if text in expected:
            return "pass"
        if is_the_expected_list_as_json(text, expected):
            return "differs: lists print as JSON"
        rule, given = OTHER_RESULTS.get(case["template"], (None, None))
        if text == given:
            return f"differs: {rule}"
        if "sort_natural" in case["template"] and text == "(title,9)(title,87)(title,1111)":
            return "differs: numbers sort by value"
    return f"fails: {case['name']}"


def test_golden_liquid_passes_or_differs_by_a_documented_rule():
    counts = Counter(map(judge_template, cases("golden_liquid.json")))
    report("Golden Liquid", counts)

    assert counts == {
        "pass": 878,
        "differs: an undefined value fails": 105,
        "differs: no includes": 34,
        "differs: lists print as JSON": 3,
        "differs: what is not a number is not 0": 28,
        "differs: text that is a number is one": 2,
        "differs: an object's first is its key": 1,
        "differs: numbers sort by value": 1,
        # python-liquid renders these two malformed templates, which the suite wants refused.
        "fails: tags, case, unexpected when token, strict2": 1,
        "fails: tags, comment, incomplete tags are not parsed": 1,
    }
