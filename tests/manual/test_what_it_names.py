"""The commands, routes, settings and pages that the manual names exist, and it leaves none out."""

import re
from urllib.parse import unquote

import pytest

from agent_runtime.engine.settings import Settings
from tests.manual.node_reference import Reference
from tests.manual.pages import MANUAL, PAGES, ROOT, code_lines, pieces
from tests.promises.surfaces import command_tree, routes

METHODS = "GET|POST|PUT|PATCH|DELETE"
NOT_IN_OPENAPI = (
    "/api/openai/v1",
    "/api/openai/v1/models",
    "/api/openai/v1/chat/completions",
    "/api/docs",
    "/api/openapi.json",
)
NOT_OPTIONS = {"DAGWRIGHT_ORGANISATION", "DAGWRIGHT_URL", "DAGWRIGHT_KEY", "DAGWRIGHT_POSTGRES_PASSWORD"}
"""The command line's own, two of the examples' scripts, and one of compose.yaml."""


def shown_commands():
    """Yield each command line's piece and words. Tables leave out `dagwright`, and at times a group."""
    for piece, line in code_lines():
        if found := re.search(r"(?:^|[\s/])dagwright ((?:(?! [|&>]).)+)", line):
            yield piece, re.sub(r"'[^']*'|\"[^\"]*\"", "TEXT", found[1]).split()
        elif piece.kind == "span" and " " in line and f"dagwright {line.split()[0]}" in command_tree():
            yield piece, line.split()


def mistake_in(words):
    tree, path, words = command_tree(), "dagwright", [word.strip("[].") for word in words]
    is_value = False
    for word in words:
        options = {name: each for each in tree[path].params for name in (*each.opts, *each.secondary_opts)}
        if re.match("--?[a-z]", word):
            if (name := word.partition("=")[0]) not in {*options, "--help"}:
                return f"{path} has no option {name}"
            is_value = name == word and name in options and not options[name].is_flag
        elif is_value:
            is_value = False
        elif hasattr(tree[path], "commands") and re.fullmatch("[a-z-]+", word):
            path = f"{path} {word}"
            if path not in tree:
                return f"there is no {path}"
    return None


def test_each_command_line_has_its_command_and_options():
    shown = list(shown_commands())

    assert len(shown) > 50
    assert [f"{piece}: {mistake}" for piece, words in shown if (mistake := mistake_in(words))] == []


@pytest.mark.parametrize("line", ["runs shwo ID", "run FILE [--inptu JSON]", "--organisation acme key list"])
def test_a_mistake_in_a_command_line_is_found(line):
    assert mistake_in(line.split())


def test_the_page_of_interfaces_lists_every_command():
    spans = [piece.text.split() for piece in pieces("span") if piece.page.name == "interfaces.md"]
    named = {word for words in spans for word in words[:1]}

    assert set(command_tree()["dagwright"].commands) - named == set()


def shown_routes():
    """Yield each route's piece, its method if that is given, and its path or how that ends."""
    for piece, line in code_lines():
        if found := re.search(rf"(?:({METHODS}) )?\S*?(/api/[^\s'\"]+)", line):
            yield piece, found[1], found[2].replace("/executions/", "/runs/")
        elif found := re.match(rf"({METHODS}) /?([a-z{{]\S*)", line):
            yield piece, found[1], f"/{found[2]}"


def is_public(method, shown, public):
    path, _, query = shown.partition("?")
    parts = path.rstrip("/…").split("/")[1:]
    for name, promise in public.items():
        its_method, *its_parts = name.replace(" /", "/").split("/")
        is_prefix = path.endswith(("/", "/…"))
        if not path.startswith("/api/"):
            its_parts = its_parts[-len(parts) :]
        elif is_prefix:
            its_parts = its_parts[: len(parts)]
        if len(parts) == len(its_parts) and method in (None, its_method):
            fits = all(its in ("*", part) for its, part in zip(its_parts, parts, strict=True))
            asked = {f"query {key}" for key in re.findall(r"(\w+)=", query)}
            is_named = any(its != "*" for its in its_parts)
            if fits and is_named and (asked <= promise["takes"]["properties"].keys()):
                return True
    return False


def test_each_route_that_is_shown_is_public():
    public = routes()["promises"]
    shown = [(piece, method, path) for piece, method, path in shown_routes() if path not in NOT_IN_OPENAPI]

    assert len(shown) > 50
    assert [f"{piece}: {path}" for piece, method, path in shown if not is_public(method, path, public)] == []
    for wrong in ("GET /api/drafts", "PUT /api/runs/ID", "GET /debug/stat", "GET /api/runs?wiat=1"):
        assert not is_public(*wrong.split(), public)


def test_the_settings_that_are_named_are_those_that_there_are():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    settings = {f"DAGWRIGHT_{name.upper()}" for name in Settings.model_fields}
    listed = {f"DAGWRIGHT_{piece.text}" for piece in pieces("span") if piece.page.name == "settings.md"}

    assert set(re.findall(r"DAGWRIGHT_[A-Z_]+", text)) - settings - NOT_OPTIONS == set()
    assert settings - listed == set()


def test_each_link_leads_to_a_file_and_a_heading():
    anchors = {
        (piece.page, re.sub(r"[^\w -]", "", piece.text.lower()).replace(" ", "-"))
        for piece in pieces("heading")
    }
    broken = []
    for link in pieces("link"):
        file, _, anchor = unquote(link.text).partition("#")
        target = (link.page.parent / file).resolve() if file else link.page
        if "://" not in file and not (target.exists() and (not anchor or (target, anchor) in anchors)):
            broken.append(f"{link}: {link.text}")

    assert broken == []


def linked_from(page):
    return {(page.parent / link.text).resolve() for link in pieces("link") if link.page == page}


def test_the_readme_links_to_the_index_and_the_index_to_every_page():
    index = ROOT / "docs/README.md"

    assert index in linked_from(ROOT / "README.md")
    assert set(MANUAL) - linked_from(index) == {index}


def test_no_two_pages_share_a_file_name():
    """The MCP server's read_format finds a page by its file name alone."""
    assert len({page.name for page in MANUAL}) == len(MANUAL)


def test_the_reference_of_nodes_is_current():
    is_current = (ROOT / "docs/reference/nodes.md").read_text("utf-8") == Reference().page()

    assert is_current, "Write it again with: make reference"
