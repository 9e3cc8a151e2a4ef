import re

from tests.server.replies import AS_BROWSER
from ui_extensions.pages.web_app import INTERNAL


def test_a_browser_is_refused_with_a_page(server, program):
    for reply, status in (
        (server.http.get("/nothing", headers=AS_BROWSER), 404),
        (program.get("/dagster/runs", headers=AS_BROWSER), 403),
    ):
        assert reply.status_code == status
        assert 'role="alert"' in reply.text


def test_the_reference_lists_every_public_route_and_loads_nothing_from_elsewhere(server):
    page = server.http.get("/api/docs", headers=AS_BROWSER).text
    paths = server.http.get("/api/docs").json()["paths"]

    assert "/api/workflows/{name}/runs" in paths
    for path, methods in paths.items():
        for method, route in methods.items():
            assert (f"<code>{method.upper()} {path}</code>" in page) == (INTERNAL not in route["tags"])
    assert not re.search(r'(src|href)="(https?:)?//', page)


def test_the_format_is_served_as_a_json_schema(server):
    assert "nodes" in server.http.get("/api/workflow-schema").json()["properties"]
