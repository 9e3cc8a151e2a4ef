import csv
import io
from datetime import timedelta

import pytest

from agent_nodes.errors import DagwrightError
from agent_runtime.engine.intake import Start, start_run
from agent_runtime.services.usage import UsageQuery, export_usage, list_caps, report_usage
from resources.store import locks
from resources.store.organisations import add_organisation
from tests.support.accounts import Account
from tests.support.building import chain, prompt
from tests.support.home import Run


def test_a_report_has_every_day_of_its_period_and_can_be_narrowed(account, home):
    account.run(chain(prompt("ask", model="priced")))
    home.pass_time(2 * 86_400)
    account.run(chain(prompt("ask")))
    since = account.report().until - timedelta(2)

    report = account.report(since=since)

    assert [(day.workflow_runs, day.cost) for day in report.by_day] == [(1, 0.1), (0, 0), (1, 0)]
    assert [(key.name, key.tokens) for key in report.by_key] == [(account.name, 24)]
    assert account.report(since=since, model="priced").total.turns == 1
    assert account.report(since=since, until=since).total.workflow_runs == 1


@pytest.mark.parametrize("since", ["2031-01-02", "2020-01-01"])
def test_a_period_that_is_backwards_or_too_long_is_refused(account, since):
    with pytest.raises(DagwrightError) as refused:
        account.report(since=since, until="2031-01-01")

    assert refused.value.code == "invalid_period"


def test_names_stay_text_in_the_export(account, home):
    names = ["-A1", "007", "2024-01", "true", "счёт"]
    for name in names:
        Run(home, start_run(home.app, account.key, Start(home.publish(chain(), name), {}, "api"))).finished()

    saved = export_usage(home.app, account.key, UsageQuery(key=account.name)).encode()

    rows = list(csv.DictReader(io.StringIO(saved.decode("utf-8-sig"))))
    assert [row["workflow"] for row in rows] == ["'-A1", "'007", "'2024-01", "'true", "счёт"]
    assert {(row["key"], row["workflow_runs"]) for row in rows} == {(account.name, "1")}


def test_an_organisation_sees_nothing_of_anothers_usage(account, home):
    account.run(chain())
    stranger = Account(
        home, home.app.store.write(lambda db: add_organisation(db, "acme", 0), locks.INSTALLATION).id
    )

    assert report_usage(home.app, stranger.key, UsageQuery()).by_key == []
    overview = list_caps(home.app, stranger.key)
    assert overview.organisation.used.workflow_runs == 0
    assert [key.name for key in overview.keys] == [stranger.name, "operator"]
