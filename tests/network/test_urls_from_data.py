"""A URL that is one value from data is used whole, and trusted with nothing."""

import pytest

from agent_nodes.expressions import UrlTemplate
from agent_nodes.limits import Limits
from agent_nodes.reach import OutOfReachError, Reach
from agent_runtime.services.connections import put_connection
from definitions.problems import InvalidWorkflowError
from definitions.reader import Source
from tests.network.places import ALLOWED
from tests.support.building import call, chain, node, transform

LINK = "https://files.example/7?sig=a%2Fb"
ENCODED = "https%3A%2F%2Ffiles.example%2F7%3Fsig%3Da%252Fb"


def fetching(url="{{ input.link }}", **fields):
    return chain(call("fetch", "fetch"), tools={"fetch": {"kind": "http", "url": url, **fields}})


@pytest.mark.parametrize(
    ("source", "link", "url"),
    [
        ("{{ input.link }}", LINK, LINK),
        (" {{ input.link }}\n", f" {LINK}\n", LINK),
        ("{% if input.link %}{{ input.link }}{% else %}https://a.example{% endif %}", LINK, LINK),
        ("https://a.example/{{ input.link }}", LINK, f"https://a.example/{ENCODED}"),
        ("{{ input.link }}/more", LINK, f"{ENCODED}/more"),
        ("{{ input.link }}", "../admin", "..%2Fadmin"),
        ("{{ input.link }}", "file:///etc/hosts", "file%3A%2F%2F%2Fetc%2Fhosts"),
    ],
)
def test_only_an_http_url_that_stands_alone_is_used_whole(source, link, url):
    template, scope = UrlTemplate(source), {"input": {"link": link}}

    assert template.evaluate(scope, Limits()) == url
    assert template.gives_link(scope, Limits()) == (url == LINK)


@pytest.mark.parametrize("kind", ["http", "mcp"])
def test_a_link_reaches_no_loopback_address_by_default(home, allowed, names, kind):
    names["files.example"] = [[ALLOWED]]

    for link in (allowed.url, f"http://files.example:{allowed.port}/"):
        error = home.run(fetching(kind=kind), {"link": link}).error
        assert (error.code, "allowed_hosts" in error.message) == ("forbidden_address", True)
    assert allowed.connections == 0


def test_a_link_reaches_what_allowed_hosts_names_and_is_not_redirected_beyond_it(home, allowed, forbidden):
    flow = fetching(allowed_hosts=[ALLOWED])
    allowed.redirect("/away", forbidden.url)

    assert home.run(flow, {"link": f"{allowed.url}/files/7?sig=a%2Fb"}).output == ALLOWED
    assert allowed.requests[0].path == "/files/7?sig=a%2Fb"
    assert home.run(flow, {"link": f"{allowed.url}/away"}).error.code == "forbidden_address"
    assert forbidden.connections == 0


def test_a_link_does_not_go_round_the_rule_through_a_proxy(home, allowed, forbidden, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", allowed.url)

    assert home.run(fetching(), {"link": forbidden.url}).error.code == "forbidden_address"
    assert (allowed.connections, forbidden.connections) == (0, 0)


def test_a_link_carries_no_secret_and_no_credentials_even_to_their_own_origin(home, remote):
    home.set_secret("token", "s3cret-value")
    signed = {"headers": {"X-Key": "{{ secrets.token }}"}, "allowed_hosts": [ALLOWED]}
    home.publish(fetching("{{ vars.remote }}", **signed), "approving")
    shop = {"kind": "api", "base_url": remote.url, "token": "its-own-token"}
    put_connection(home.app, home.key, "shop", Source.of(shop))

    for flow in (fetching(**signed), fetching(connection="shop")):
        error = home.run(flow, {"link": f"{remote.url}/in"}).error
        assert (error.code, "one value from data" in error.message) == ("invalid_request", True)
    assert remote.requests == []
    assert home.run(fetching(connection="shop"), {"link": "7"}).output["path"] == "7"


def after_setting(*sets, url, **fields):
    steps = [transform(f"set{at}", "$.input", set=each) for at, each in enumerate(sets)]
    return chain(*steps, call("fetch", "fetch"), tools={"fetch": {"kind": "http", "url": url, **fields}})


@pytest.mark.parametrize(
    ("sets", "path"),
    [
        ([{"x": "$.input.id"}], "/a%2Fb%3Fc%3D1"),
        ([{"x": "{{ input.id }}"}], "/a%2Fb%3Fc%3D1"),
        ([{"y": {"id": "$.output.id"}}, {"x": "$.vars.y.id"}], "/a%2Fb%3Fc%3D1"),
        ([{"x": "users/{{ input.id | url_encode }}?full=1"}], "/users/a%2Fb%3Fc%3D1?full=1"),
        ([{"x": "{% if input.id %}one/way{% else %}other/way{% endif %}"}], "/one/way"),
        ([{"y": "$.input.id", "x": "own/text"}], "/own/text"),
    ],
)
def test_data_that_went_through_set_is_encoded_once(home, allowed, sets, path):
    home.run(after_setting(*sets, url=allowed.url + "/{{ vars.x }}"), {"id": "a/b?c=1"})

    assert [request.path for request in allowed.requests] == [path]


def test_data_that_a_nested_node_has_set_cannot_climb_the_path(home, remote):
    state = {"do": {"type": "transform", "value": "$.input", "set": {"x": "$.input.id"}}, "final": True}
    loop = node("loop", "state_machine", initial="only", states={"only": state})
    tools = fetching("{{ vars.remote }}/users/{{ vars.x }}/orders")["tools"]
    flow = chain(loop, call("fetch", "fetch"), tools=tools)

    assert home.run(flow, {"id": ".."}).error.code == "template_error"
    assert remote.requests == []


@pytest.mark.parametrize(
    "url",
    [
        "{{ vars.link }}",
        "{{ vars.link }}/more",
        "http://{{ vars.host }}:{{ input.port }}/",
        "http://{{ input.host }}:{{ input.port }}/",
    ],
)
def test_a_host_from_data_is_held_to_public_addresses_however_it_came(home, allowed, url):
    sets = {"link": "$.input.link", "host": "$.input.host"}
    input = {"link": allowed.url, "host": ALLOWED, "port": allowed.port}

    assert home.run(after_setting(sets, url=url), input).error.code == "forbidden_address"
    assert allowed.connections == 0
    assert home.run(after_setting(sets, url=url, allowed_hosts=[ALLOWED]), input).output == ALLOWED


def test_a_variable_that_still_has_its_default_is_the_authors(home, remote):
    later = transform("later", set={"remote": "$.input"})
    flow = chain(call("fetch", "fetch"), later, tools=fetching("{{ vars.remote }}/in")["tools"])

    assert home.run(flow).error is None


def test_a_secret_follows_a_variable_to_an_approved_origin(home, remote):
    home.set_secret("token", "s3cret-value")
    signed = {"X-Key": "{{ secrets.token }}"}
    flow = after_setting({"remote": "$.input.base"}, url="{{ vars.remote }}/in", headers=signed)

    home.run(flow, {"base": f"{remote.url}/v2"})

    assert [(each.path, each.headers["x-key"]) for each in remote.requests] == [("v2/in", "s3cret-value")]


def test_allowed_hosts_lifts_neither_the_organisations_networks_nor_the_keys_policy():
    everything = ("0.0.0.0/0",)

    assert Reach(link_networks=()).choose("files.example", ["10.0.0.7", "93.184.215.14"]) == ["93.184.215.14"]
    assert Reach(networks=("10.0.0.0/8",), link_networks=everything).allows("db", "10.0.0.7")
    assert not Reach(networks=("10.0.0.0/8",), link_networks=()).allows("db", "10.0.0.7")
    with pytest.raises(OutOfReachError, match="allowed_networks"):
        Reach(networks=(), link_networks=everything).choose("db", ["10.0.0.7"])
    with pytest.raises(OutOfReachError, match="The key may not call"):
        Reach(hosts=("a.example",), link_networks=everything).check_url(LINK)


def test_allowed_hosts_takes_no_url(home):
    with pytest.raises(InvalidWorkflowError, match="allowed_hosts"):
        home.publish(fetching(allowed_hosts=["https://files.example/"]))
