import asyncio
from email import message_from_bytes, policy

import pytest

from agent_nodes.files import File
from tests.connected.site import Reply, calling
from tests.support.building import chain, node

BYTES = bytes(range(256))


def test_an_upload_comes_back_as_a_download_that_cannot_run_as_a_page(server):
    page = b"<script>alert(1)</script>"
    upload = {"params": {"name": "é.html"}, "content": page, "headers": {"Content-Type": "text/html"}}
    file = server.http.post("/api/files", **upload).json()

    reply = server.http.get(f"/api/files/{file['file']}", params={"name": 'é"\r\n.html'})

    assert (file["name"], file["content_type"], file["size"]) == ("é.html", "text/html", len(page))
    assert (reply.content, reply.headers["Content-Type"]) == (page, "application/octet-stream")
    assert reply.headers["Content-Disposition"] == "attachment; filename*=UTF-8''%C3%A9%22%0D%0A.html"
    assert reply.headers["X-Content-Type-Options"] == "nosniff"


def test_a_form_and_a_raw_body_give_the_same_file(server):
    as_curl = {"Content-Type": "application/x-www-form-urlencoded"}

    raw = server.http.post("/api/files?name=a.pdf", content=BYTES, headers=as_curl).json()
    form = server.http.post("/api/files", files={"any": ("a.pdf", BYTES)}, data={"note": "hi"}).json()

    assert raw == form
    assert raw["content_type"] == "application/pdf"


def test_uploads_and_downloads_refuse_what_they_cannot_do(server):
    two = server.http.post("/api/files", files=[("f", ("a", b"1")), ("f", ("b", b"2"))])
    large = server.http.post("/api/files", content=bytes(32 * 1024 * 1024 + 1))

    assert (two.status_code, large.status_code) == (422, 413)
    assert "DAGWRIGHT_MAX_FILE_BYTES" in large.text
    assert server.http.get("/api/files/none").status_code == 404


def test_a_binary_reply_is_a_file_and_a_text_reply_stays_text(home, site):
    named = {"Content-Disposition": "attachment; filename*=UTF-8''f%C3%A9e.pdf"}
    site.routes["/named"] = Reply(BYTES, headers={"Content-Type": "application/pdf; charset=utf-8"} | named)
    site.routes["/logo.png"] = Reply(BYTES, headers={"Content-Type": "image/png"})
    site.routes["/feed"] = Reply(b"<feed/>", headers={"Content-Type": "application/atom+xml"})
    home.publish(calling(url=site.url + "/{{ input }}"))

    document, logo, feed = (home.run("flow", path).output for path in ("named", "logo.png", "feed"))

    assert (document["name"], document["content_type"]) == ("fée.pdf", "application/pdf")
    assert (logo["name"], logo["file"], feed) == ("logo.png", document["file"], "<feed/>")
    assert asyncio.run(home.app.files(home.key.organisation_id).read(File(**logo))) == BYTES


@pytest.mark.settings(max_file_bytes=100)
def test_a_binary_reply_past_the_limit_is_refused(home, site):
    site.routes["/"] = Reply(BYTES, headers={"Content-Type": "image/png"})

    assert "DAGWRIGHT_MAX_FILE_BYTES" in home.run(calling(url=site.url)).error.message


def test_a_multipart_body_takes_files_beside_its_fields(home, site):
    site.routes["/logo.png"] = Reply(BYTES, headers={"Content-Type": "image/png"})
    body = {"note": "hi", "pictures": ["$.input", "$.input"]}
    tools = {
        "fetch": {"kind": "http", "url": f"{site.url}/logo.png"},
        "push": {"kind": "http", "method": "POST", "url": site.url, "body_format": "multipart", "body": body},
    }

    home.run(chain(*(node(name, "tool", tool=name) for name in tools), tools=tools))

    sent = site.requests[-1]
    head = f"Content-Type: {sent.headers['Content-Type']}\r\n\r\n".encode()
    parts = message_from_bytes(head + sent.body, policy=policy.HTTP).iter_parts()
    assert [
        (part.get_filename(), part.get_content_type(), part.get_payload(decode=True)) for part in parts
    ] == [
        (None, "text/plain", b"hi"),
        *[("logo.png", "image/png", BYTES)] * 2,
    ]


@pytest.mark.parametrize(
    ("fields", "content_type"),
    [({"headers": {"Content-Type": "image/apng"}}, "image/apng"), ({"body_format": "raw"}, "image/png")],
)
def test_a_file_is_sent_as_the_whole_body(home, site, fields, content_type):
    site.routes["/logo.png"] = Reply(BYTES, headers={"Content-Type": "image/png"})
    logo = home.run(calling(url=f"{site.url}/logo.png")).output

    home.run(calling(method="POST", url=site.url, **fields), logo)

    assert (site.requests[-1].body, site.requests[-1].headers["Content-Type"]) == (BYTES, content_type)
