"""Nothing in an MCP tool's reply is left out, and nothing is given twice."""

import asyncio
from base64 import b64encode
from types import SimpleNamespace

import pytest
from mcp import types

from agent_nodes.files import File
from resources.tools.mcp_client import read_result

BYTES = b64encode(b"\x89PNG").decode()


def text(said):
    return {"type": "text", "text": said}


def result_of(content, structured=None, files=None):
    reply = types.CallToolResult.model_validate({"content": content, "structuredContent": structured})
    return asyncio.run(read_result(reply, SimpleNamespace(step=SimpleNamespace(files=files))))


@pytest.mark.parametrize(
    ("texts", "structured"),
    [
        (['{\n  "total": 5\n}'], {"total": 5}),
        (["Paid."], {"result": "Paid."}),
        (["[1]"], {"result": "[1]"}),
        (["true"], {"result": True}),
        (["a", '{"b": 1}'], {"result": ["a", {"b": 1}]}),
        ([], {"result": None}),
    ],
)
def test_text_that_only_repeats_the_structured_content_is_not_added(texts, structured):
    assert result_of([text(each) for each in texts], structured) == structured


def test_other_text_and_resources_are_kept_beside_the_structured_content():
    note = {"type": "resource", "resource": {"uri": "notes://1", "text": "A note."}}
    link = {"type": "resource_link", "uri": "https://example.com/2", "name": "More"}

    result = result_of([text('{"total": 5}'), text("Only the first page."), note, link], {"total": 5})

    assert result == {"total": 5, "_text": "Only the first page.\nA note.\nhttps://example.com/2"}


def test_a_field_of_the_servers_is_not_overwritten():
    assert result_of([text("Ours")], {"_text": "Theirs"}) == {"result": {"_text": "Theirs"}, "_text": "Ours"}


def test_images_and_binary_resources_become_files(home):
    files = home.app.files(home.key.organisation_id)
    image = {"type": "image", "data": BYTES, "mimeType": "image/png"}
    report = {"type": "resource", "resource": {"uri": "file:///out/Q1%20report.pdf", "blob": BYTES}}

    result = result_of([text("The chart:"), image, report], files=files)

    stored = [File(**each) for each in result.pop("_files")]
    assert result == {"_text": "The chart:"}
    assert [(file.name, file.content_type, files.find(file.file)) for file in stored] == [
        ("image.png", "image/png", b"\x89PNG"),
        ("Q1 report.pdf", "application/pdf", b"\x89PNG"),
    ]
