"""examples/connected/leads.yaml, published and run by a builder, from the sheet to the mailed workbook."""

import json
import threading
import time
from collections import deque
from pathlib import Path

from agent_nodes.limits import Limits
from dagwright import Client
from definitions.reader import read_source
from resources.access import ROLES
from tests.connected.site import Reply, Site
from tests.files.samples import rows
from tests.support.mail import Smtp, mailbox

EXAMPLE = Path(__file__).parents[2] / "examples" / "connected" / "leads.yaml"
REGIONS = ("Asia/Pacific", "Europe", "North America")


class Companies(Site):
    """An API that answers 429 to a sixth request in any window."""

    def __init__(self, count, window_seconds):
        super().__init__()
        self.refusals = 0
        self._window_seconds, self._latest, self._lock = window_seconds, deque(maxlen=5), threading.Lock()
        self.routes = {f"/companies/c{number}.example": self._find for number in range(count)}
        self.routes["/companies/unknown.example"] = lambda _: Reply({}, 404)

    def _find(self, request):
        with self._lock:
            now = time.monotonic()
            if len(self._latest) == 5 and now - self._latest[0] < self._window_seconds:
                self.refusals += 1
                return Reply({}, 429)
            self._latest.append(now)
        number = int(request.path.removeprefix("/companies/c").removesuffix(".example"))
        return Reply({"region": REGIONS[number % 3], "industry": "Food", "employees": number})


def grade(request):
    return json.dumps({"grade": "hot" if "Head of HR" in request["messages"][-1]["content"] else "cold"})


def sheet_of(count):
    """Every fifth lead is there twice. The last two cannot be looked up."""
    lines = [
        f"Zoë Müller {n};Lead@C{n}.example;{('Head of HR', '=Intern')[n % 2]};01067" for n in range(count)
    ]
    lines += [*(line.lower() for line in lines[::5]), "Jörg Weiß;jw@unknown.example;;", "No address;;;"]
    return "\r\n".join(["Messe Köln", "", "Name;E-Mail;Title;Zip", *lines]).encode("cp1252")


def check_example(server, name, count, window_seconds):
    key = server.http.post("/api/keys", json={"name": name, "capabilities": sorted(ROLES["builder"])}).json()
    definition = read_source(EXAMPLE.read_bytes(), Limits()).checked()
    definition["tools"]["find_company"]["rate_limit"]["per_seconds"] = window_seconds
    del definition["nodes"][0]["starts_on"]
    server.remote.model = grade
    with Companies(count, window_seconds) as api, Smtp() as smtp, Client(server.url, key["token"]) as builder:
        server.http.put("/api/connections/sales", json=mailbox(smtp)).raise_for_status()
        builder.publish(name, definition | {"name": name, "variables": {"companies": api.url}})
        attachments = [builder.upload(b"\x89PNG", "logo.png"), builder.upload(sheet_of(count), "leads.csv")]

        started = builder.start(name, {"from": "ann@example.com", "attachments": attachments})
        run = builder.wait(started.id, 300)

        assert (run.status, run.error, api.refusals) == ("succeeded", None, 0)
        (attached,) = smtp.to("ann@example.com")[0].mail.iter_attachments()
        book = attached.get_content()
        assert book == builder.download(run.output)
    assert len([each for each in api.requests if each.path.startswith("/companies/c")]) == count
    sheets = [rows(book, sheet=region.replace("/", "-")) for region in REGIONS]
    assert [[lead["employees"] for lead in sheet] for sheet in sheets] == [
        list(range(first, count, 3)) for first in range(3)
    ]
    assert sheets[1][0] == {"name": "Zoë Müller 1", "email": "lead@c1.example", "title": "=Intern"} | {
        "Zip": "01067",
        "domain": "c1.example",
        "region": "Europe",
        "employees": 1,
        "grade": "cold",
    }
    assert sheets[0][0]["grade"] == "hot"
    assert [lead["name"] for lead in rows(book, sheet="To check")] == ["Jörg Weiß", "No address"]


def test_leads_are_deduplicated_enriched_within_the_rate_limit_and_mailed_back_by_region(server):
    check_example(server, "leads", count=20, window_seconds=0.2)
