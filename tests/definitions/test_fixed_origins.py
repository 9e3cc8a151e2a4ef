"""Which origins a definition fixes, and what an approved origin covers."""

import pytest

from agent_nodes.reach import BoundSecret, OutOfReachError, Reach
from agent_nodes.tool_contract import parse_tool
from definitions.secret_origins import uses_of_tool

A, B = "https://a.example", "https://b.example"
VARIABLES = {"a": f"{A}/v1", "name": "b", "by_region": {"eu": A, "us": B}}


@pytest.mark.parametrize(
    ("url", "fixed"),
    [
        ("HTTPS://A.example:443/x/{{ input.id }}", [A]),
        ("http://a.example:8080?q={{ input.q }}", ["http://a.example:8080"]),
        ("https://bücher.example/", ["https://xn--bcher-kva.example"]),
        ("http://[2001:DB8::1]:80/", ["http://[2001:db8::1]"]),
        ("https://b.example:{{ secrets.t }}@a.example/", [A]),
        ("{{ vars.a }}/{{ input.id }}\n", [A]),
        ("{{ vars.by_region.eu }}{{ input.rest }}", [A]),
        ("https://{{ vars.name | downcase }}.example/x", [B]),
        ("{{ vars.by_region[input.region] }}/x", [A, B]),
        ("{% if input.test %}https://a.example{% else %}https://b.example{% endif %}/x", [A, B]),
        ("{% case input.n %} {% when 1 %}{{ vars.a }}{% else %}https://b.example{% endcase %}", [A, B]),
        ("{%- assign id = input.id -%}\n{%- assign base = vars.a -%}\n{{ base }}/{{ id }}", [A]),
        ("https://a.example{% for part in input.path %}/{{ part }}{% endfor %}", [A]),
        ("{{ secrets.hook }}", ["{{ secrets.hook }}"]),
        ("https://{{secrets.shop}}.example/x", ["https://{{ secrets.shop }}.example"]),
        ("{{ vars.a }}/bot{{ secrets.t }}/send", [A]),
        ("https://{{ input.shop }}.example/", [None]),
        ("https://a.example{{ input.rest }}", [None]),
        ("{{ vars.set_later }}/x", [None]),
        ("{% assign base = input.base %}{{ base }}/x", [None]),
        ("{{ input.link }}", [None]),
    ],
)
def test_a_url_fixes_the_origins_that_need_no_data(url, fixed):
    tool = parse_tool({"kind": "http", "url": url, "headers": {"X-Key": "{{ secrets.t }}"}})

    assert [use.to for use in uses_of_tool("get", tool, VARIABLES) if use.secret == "t"] == fixed


@pytest.mark.parametrize(
    ("approved", "url", "is_allowed"),
    [
        (A, "https://A.example.:443/x", True),
        (A, "http://a.example/", False),
        (A, "https://a.example:8443/", False),
        (A, "https://a.example@b.example/", False),
        (A, "https://a.example.b.example/", False),
        (A, "a.example", False),
        ("https://*.a.example", "https://shop.a.example/", True),
        ("https://*.a.example", "http://shop.a.example/", False),
        ("https://*.a.example", A, False),
        ("a.example", "http://a.example:81/", True),
    ],
)
def test_an_origin_is_a_scheme_a_host_and_a_port(approved, url, is_allowed):
    reach = Reach(secrets=(BoundSecret("t", (approved,)),))

    if is_allowed:
        reach.check_url(url)
    else:
        with pytest.raises(OutOfReachError, match='"t" is not approved'):
            reach.check_url(url)


def test_a_call_goes_only_where_all_its_secrets_may_also_over_another_protocol():
    reach = Reach(secrets=(BoundSecret("one", (A, B)), BoundSecret("two", (B,))))

    reach.check_host("b.example")
    with pytest.raises(OutOfReachError, match='"two" is not approved'):
        reach.check_host("a.example")
