import asyncio
import json

import pytest

from agent_runtime.services.runs import follow
from tests.connected.site import Reply, calling, connect
from tests.support.building import chain, node
from tests.tools.calling import Tool

PAGES = [[1, 2], [3, 4], [5]]


def tool(site, paginate, limits=None, **fields):
    return Tool({"kind": "http", "url": f"{site.url}/list", "paginate": paginate} | fields, **limits or {})


def logged(home, run):
    async def events():
        return [
            event.data["message"] async for event in follow(home.app, home.key, run.id) if event.kind == "log"
        ]

    return asyncio.run(events())


def numbered(request):
    number = int(request.query.get("page", 1))
    return Reply(PAGES[number - 1] if number <= len(PAGES) else [])


def linked(request):
    number = int(request.query.get("page", 1))
    more = f', </list?page={number + 1}>; rel="next"' if number < len(PAGES) else ""
    return Reply(PAGES[number - 1], headers={"Link": f'</list>; rel="first"{more}'})


@pytest.mark.parametrize("ending", [{}, {"next": None}, {"next": ""}, {"next": False}])
def test_a_cursor_is_followed_until_there_is_none_even_past_an_empty_page(site, ending):
    pages = {
        None: {"data": [1], "next": "a+b=&"},
        "a+b=&": {"data": [], "next": 0},
        "0": {"data": [2]} | ending,
    }
    site.routes["/list"] = lambda request: Reply(pages[request.query.get("after")])
    paginate = {"items": "$.body.data", "next": "$.body.next", "param": "after"}

    assert tool(site, paginate, query={"q": "x y"}).call() == [1, 2]
    assert site.requests[-1].target == "/list?q=x%20y&after=0"
    assert len({request.headers["Idempotency-Key"] for request in site.requests}) == 3


def test_a_cursor_may_be_worked_out_by_a_template(site):
    pages = {None: {"data": [{"id": "a"}], "has_more": True}, "a": {"data": [{"id": "b"}], "has_more": False}}
    site.routes["/list"] = lambda request: Reply(pages[request.query.get("after")])
    last = "{% if body.has_more %}{{ body.data.last.id }}{% endif %}"

    assert tool(site, {"items": "$.body.data[*].id", "next": last, "param": "after"}).call() == ["a", "b"]


def test_page_numbers_count_up_from_the_first_until_a_page_is_empty(site):
    site.routes["/list"] = numbered

    assert tool(site, {"param": "page", "max_pages": 3}).call() == [1, 2, 3, 4, 5]
    assert tool(site, {"param": "page"}, query={"page": 2}).call() == [3, 4, 5]


def test_link_headers_are_followed_with_the_connections_credentials(home, site):
    site.routes["/list"] = linked
    connect(home, base_url=site.url, token="open-sesame")

    assert home.run(calling(connection="shop", url="list", paginate={})).output == [1, 2, 3, 4, 5]
    assert [request.headers["Authorization"] for request in site.requests] == ["Bearer open-sesame"] * 3


def test_a_url_in_the_body_is_followed_only_on_the_tools_own_origin(site, other_site):
    site.routes["/list"] = Reply({"data": [1], "next": f"{site.url}/more"})
    site.routes["/more"] = Reply({"data": [2], "next": f"{other_site.url}/yet-more"})

    error = tool(site, {"items": "$.body.data", "next": "$.body.next"}).error()

    assert (error.code, len(site.requests), other_site.requests) == ("invalid_reply", 2, [])


@pytest.mark.parametrize(("route", "way"), [(linked, {}), (numbered, {"param": "page"})])
def test_more_pages_than_allowed_fail_the_step(site, route, way):
    site.routes["/list"] = route

    assert tool(site, way | {"max_pages": 2}).error().code == "too_many_pages"


def test_a_tool_that_may_stop_early_says_so_in_the_log(home, site):
    site.routes["/list"] = linked
    run = home.run(calling(url=f"{site.url}/list", paginate={"max_pages": 2, "on_limit": "stop"}))

    assert run.output == [1, 2, 3, 4]
    assert "It stopped at 4 items." in logged(home, run)[0]


@pytest.mark.parametrize(
    ("paginate", "query", "asked"),
    [
        ({"param": "offset"}, {}, [None, "2", "4", "5"]),
        ({"param": "$skip"}, {"$skip": 0}, ["0", "2", "4", "5"]),
        ({"param": "startIndex"}, {"startIndex": 1}, ["1", "3", "5", "6"]),
        ({"param": "o", "by": "offset"}, {"o": 0}, ["0", "2", "4", "5"]),
        ({"param": "start", "by": "page"}, {}, [None, "2", "3", "4"]),
    ],
)
def test_an_offset_grows_by_the_items_that_were_read(site, paginate, query, asked):
    pages = [*PAGES, []]
    site.routes["/list"] = lambda _: Reply(pages.pop(0))

    assert tool(site, paginate, query=query).call() == [1, 2, 3, 4, 5]
    assert [request.query.get(paginate["param"]) for request in site.requests] == asked


@pytest.mark.parametrize("param", ["offset", "page"])
@pytest.mark.parametrize("items", ["$.body.rows[?@.open].id", "$.body.rows[*].open"])
def test_items_that_are_picked_from_a_page_do_not_move_the_count_or_end_the_list(site, param, items):
    rows = [{"id": id, "open": id} if id in (2, 5, 6) else {"id": id} for id in range(1, 7)]

    def listing(request):
        start = int(request.query.get("offset", 0)) + 2 * (int(request.query.get("page", 1)) - 1)
        return Reply({"rows": rows[start : start + 2]})

    site.routes["/list"] = listing

    assert tool(site, {"items": items, "param": param}).call() == [2, 5, 6]


def test_a_template_that_leaves_items_out_cannot_be_counted(site):
    site.routes["/list"] = Reply([{"open": False}])
    items = {"$json": "{{ body | where: 'open' | json }}"}

    assert "cannot be counted" in tool(site, {"items": items, "param": "page"}).error().message


def test_an_offset_that_may_begin_at_0_or_1_needs_its_first_value(site):
    assert "no first value" in tool(site, {"param": "start"}).error().message
    assert site.requests == []


def test_a_cursor_in_the_body_goes_beside_the_bodys_other_fields(site):
    replies = [Reply({"rows": [1], "after": {"id": 1}}), Reply({"rows": [2]})]
    site.routes["/list"] = lambda _: replies.pop(0)
    paginate = {
        "items": "$.body.rows",
        "next": "$.body.after",
        "param": "variables.after",
        "param_in": "body",
    }

    assert tool(site, paginate, method="POST").call({"query": "q", "variables": {"n": 1}}) == [1, 2]
    first, second = site.requests
    assert json.loads(second.body) == {"query": "q", "variables": {"n": 1, "after": {"id": 1}}}
    assert first.headers["Idempotency-Key"] != second.headers["Idempotency-Key"]


@pytest.mark.parametrize("status", [400, 404])
def test_a_refusal_past_the_last_numbered_page_ends_the_list_and_is_logged(home, site, status):
    site.routes["/list"] = lambda request: (
        reply if (reply := numbered(request)).body else Reply(status=status)
    )

    run = home.run(calling(url=f"{site.url}/list", paginate={"param": "page"}))

    assert run.output == [1, 2, 3, 4, 5]
    assert f"got {status} for page 4" in logged(home, run)[0]


@pytest.mark.parametrize(
    ("paginate", "before"), [({"param": "page"}, []), ({"param": "after", "next": "a"}, [Reply([1])])]
)
def test_a_404_for_the_first_page_or_for_a_cursor_is_an_error(site, paginate, before):
    replies = [*before, Reply(status=404)]
    site.routes["/list"] = lambda _: replies.pop(0)

    assert tool(site, paginate).error().details["status"] == 404


@pytest.mark.parametrize(
    ("status", "fields"),
    [(429, {"max_busy_retries": 1}), (500, {"max_attempts": 3, "retry_delay_seconds": 0})],
)
def test_a_retry_goes_on_from_the_page_that_failed(home, site, status, fields):
    replies = [Reply([1]), Reply(status=status), Reply([2]), Reply(status=status), Reply([])]
    site.routes["/list"] = lambda _: replies.pop(0)
    listing = {"kind": "http", "url": f"{site.url}/list", "paginate": {"param": "page"}}

    assert home.run(chain(node("call", "tool", tool="it", **fields), tools={"it": listing})).output == [1, 2]
    assert [request.query.get("page") for request in site.requests] == [None, "2", "2", "3", "3"]


def test_a_restart_goes_on_from_the_page_that_failed_and_no_page_holds_a_secret(home, site):
    home.set_secret("key", "hunter2")
    echoing = Reply(["hunter2"], headers={"Link": '</list?page=2&key=hunter2>; rel="next"'})
    replies = [echoing, Reply(status=500), Reply([2])]
    site.routes["/list"] = lambda _: replies.pop(0)
    failed = home.start(calling(url=site.url + "/list?key={{ secrets.key }}", paginate={}))
    assert failed.finished().status == "failed"

    assert [call.kind for call in failed.calls()] == ["tool", "page"]
    assert "hunter2" not in repr(failed.calls())
    assert failed.restart().finished().output == ["[secret key]", 2]
    assert [request.target for request in site.requests[1:]] == ["/list?page=2&key=hunter2"] * 2


@pytest.mark.parametrize(
    ("paginate", "said"),
    [
        ({}, "gave no list"),
        ({"items": "$.body.dat"}, "dat"),
        ({"items": "$.body.data", "next": "$.body.next", "param": "after"}, "one that it has had"),
        ({"items": "$.body.data", "next": "$.body.data"}, "must give a URL"),
        ({"items": "$.body.data", "param": "ignored", "on_limit": "stop"}, "the same page twice"),
    ],
)
def test_pages_that_do_not_fit_the_definition_fail_the_step(site, paginate, said):
    site.routes["/list"] = Reply({"data": [1], "next": "same"})

    assert said in tool(site, paginate).error().message


def test_the_size_limit_holds_for_all_pages_together(site):
    site.routes["/list"] = lambda request: Reply(["x" * 400, request.target])

    assert tool(site, {"param": "page"}, {"max_value_bytes": 1_000}).error().code == "limit_exceeded"
    assert len(site.requests) == 3
