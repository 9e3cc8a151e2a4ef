import re

from tests.server.replies import AS_BROWSER
from tests.support.building import chain, decision

MARKUP = "</textarea><script>alert(1)</script>"
FORM = {
    "type": "object",
    "properties": {
        "reply": {"type": "string"},
        "amount": {"type": "number", "maximum": 100},
        "urgent": {"type": "boolean"},
        "level": {"enum": ["none", 1]},
    },
}


def ask(server, name, input, **fields):
    run = server.run(chain(decision("review", **fields)), input, name)
    return run.id, f"/decisions/{server.client.decisions(run.id)[0].id}"


def test_markup_in_a_question_a_draft_or_a_comment_stays_text(server, name):
    _, path = ask(server, name, MARKUP, question="{{ input }}", values={"reply": "$.input"})

    pages = [
        server.http.get(path),
        server.http.post(path, data={"outcome": MARKUP}),
        server.http.post(path, data={"outcome": "approve", "comment": MARKUP}, follow_redirects=True),
    ]

    for page in pages:
        assert "&lt;script&gt;" in page.text
        assert "<script" not in page.text
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]


def test_the_form_gives_typed_values_and_leaves_the_untouched_as_they_were(server, name):
    run_id, path = ask(server, name, {"reply": "a\r\nb\rc", "amount": 5}, fields=FORM, values="$.input")
    typed = {"reply": "a\r\nb\r\nc", "amount": "12.5", "urgent": "false", "level": "1"}

    server.http.post(path, data={"outcome": "approve"} | {f"field.{k}": v for k, v in typed.items()})

    fields = server.client.wait(run_id).output["fields"]
    assert fields == {"reply": "a\r\nb\rc", "amount": 12.5, "urgent": False, "level": 1}


def test_a_refused_form_says_why_and_keeps_what_was_typed(server, name):
    run_id, path = ask(server, name, {}, fields=FORM)

    for amount in ("many", "101", "NaN", "[" * 5_000):
        page = server.http.post(
            path, data={"outcome": "approve", "field.reply": "Dear Ada", "field.amount": amount}
        )
        assert page.status_code == 422
        assert 'role="alert"' in page.text
        assert "Dear Ada" in page.text
    assert server.client.get(run_id).status == "waiting"


def test_opening_the_page_never_decides_and_a_late_answer_is_told_so(server, name):
    run_id, path = ask(server, name, {})

    server.http.get(f"{path}?outcome=reject")
    server.http.post(path, data={"outcome": "approve"})
    late = server.http.post(path, data={"outcome": "reject"})

    assert server.client.wait(run_id).output["outcome"] == "approve"
    assert late.status_code == 409
    assert "already decided" in late.text


def test_a_browser_is_refused_with_a_page(server, program):
    for reply, status in (
        (server.http.get("/decisions/absent", headers=AS_BROWSER), 404),
        (server.http.get("/nothing", headers=AS_BROWSER), 404),
        (program.get("/dagster/runs", headers=AS_BROWSER), 403),
    ):
        assert reply.status_code == status
        assert 'role="alert"' in reply.text


def test_the_reference_lists_every_route_and_loads_nothing_from_elsewhere(server):
    page = server.http.get("/api/docs", headers=AS_BROWSER).text
    paths = server.http.get("/api/docs").json()["paths"]

    assert "/api/workflows/{name}/runs" in paths
    assert [path for path in paths if path not in page] == []
    assert not re.search(r'(src|href)="(https?:)?//', page)


def test_the_format_is_served_as_a_json_schema(server):
    assert "nodes" in server.http.get("/api/workflow-schema").json()["properties"]
