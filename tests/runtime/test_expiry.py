"""`expires_after_seconds` ends a run whatever it is doing."""

import pytest

from tests.runtime.dagster_log import assert_dagster_agrees
from tests.runtime.helpers import DAY, failure
from tests.support.building import call, chain, decision
from tests.support.home import statuses

pytestmark = pytest.mark.usefixtures("with_dagster")


def test_a_run_expires_in_the_middle_of_a_call(home, remote):
    remote.hold("slow")

    run = home.start(chain(call("slow"), call("next"), expires_after_seconds=1.5))

    ended = run.finished()
    assert failure(ended) == ("expired", "expired", None)
    assert (statuses(ended)["slow"], remote.calls("next")) == ("cancelled", [])
    assert_dagster_agrees(run)


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize(("after", "status"), [([], "succeeded"), ([call("pay")], "expired")])
def test_an_answer_in_time_counts_after_downtime_but_no_call_begins_late(home, remote, after, status):
    run = home.start(chain(decision("ask"), *after, expires_after_seconds=DAY))
    run.parked()
    home.stop_worker()
    run.answer("ask", "approve")
    home.pass_time(2 * DAY)

    home.start_worker()

    assert (run.finished().status, remote.paths) == (status, [])
