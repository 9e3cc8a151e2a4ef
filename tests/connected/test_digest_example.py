from pathlib import Path

from agent_runtime.services.runs import list_runs
from definitions.reader import read_source
from tests.connected.site import Reply, connect
from tests.support.home import Run
from tests.support.mail import Smtp, mailbox
from tests.support.triggers import Daemons
from tests.triggers.helpers import set_clock

EXAMPLE = Path(__file__).parents[2] / "examples" / "connected" / "digest.yaml"


def test_each_nights_digest_covers_what_no_successful_one_has(home, with_dagster, remote, site):
    open_ids = [1, 2, 3]

    def two_at_a_time(request):
        at = int(request.query.get("cursor", 0))
        tickets = [{"id": id, "title": f"Ticket {id}"} for id in open_ids[at : at + 2]]
        return Reply({"tickets": tickets, "next_cursor": str(at + 2) if open_ids[at + 2 :] else None})

    def night(number):
        set_clock(home, f"2026-01-0{number}T02:30:01+01:00")
        daemons.evaluate_schedules()
        assert len(list_runs(home.app, home.key).items) == number
        return Run(home, list_runs(home.app, home.key).items[0].id).finished()

    site.routes["/api/tickets"] = two_at_a_time
    set_clock(home, "2026-01-01T00:00Z")
    with Smtp() as smtp, Daemons(home) as daemons:
        connect(home, "tracker", base_url=f"{site.url}/api", token="open-sesame")
        connect(home, "office", **mailbox(smtp))
        home.publish(read_source(EXAMPLE.read_bytes(), home.app.settings).document, "digest")

        first, quiet = night(1), night(2)
        open_ids.append(4)
        smtp.replies.append("550 Mailbox full")
        undelivered = night(3)
        open_ids.append(5)
        last = night(4)

    assert (first.started_via, undelivered.status) == ("cron", "failed")
    assert [run.output["covered"] for run in (first, quiet, last)] == [[1, 2, 3], [], [4, 5]]
    assert [(sent.mail["Subject"], sent.text) for sent in smtp.to("team@example.com")] == [
        ("New tickets: 3", "- #1 Ticket 1\n- #2 Ticket 2\n- #3 Ticket 3"),
        ("New tickets: 2", "- #4 Ticket 4\n- #5 Ticket 5"),
    ]
    assert len(remote.turns) == 3
