import pytest

from agent_nodes.errors import CapReachedError
from agent_nodes.trigger_contract import Arrival
from agent_runtime.engine.triggering import start_all_pending, to_pending
from agent_runtime.services.triggers import list_triggers
from resources.store import locks
from resources.store.occurrences import add_pending
from resources.store.triggers import read_triggers
from sensors.deliveries import accept, find_hook
from tests.triggers.helpers import on, runs_of

MAILBOX = {"kind": "email", "connection": "office"}
OBSTACLES = {
    "key_revoked": lambda account: account.revoke(),
    "not_allowed": lambda account: account.allow(connections=[]),
    "cap_reached": lambda account: account.cap(workflow_runs=0),
}


def publish(account, trigger):
    version = account.publish(on(trigger))
    with account.app.store.read() as db:
        return read_triggers(db, workflow_id=version.workflow_id)[0]


@pytest.mark.parametrize("code", OBSTACLES)
def test_a_refused_trigger_shows_why_and_keeps_its_mail_in_a_run_that_can_be_restarted(account, home, code):
    trigger = publish(account, MAILBOX)
    OBSTACLES[code](account)

    pending = to_pending(home.app, trigger, Arrival("1", {"subject": "Invoice"}))
    home.app.store.write(lambda db: add_pending(db, trigger, pending), locks.INSTALLATION)

    start_all_pending(home.app, trigger.id)

    [run] = runs_of(home, account.name)
    assert (run.read().status, run.read().error.code, account.used()) == ("failed", code, {})
    assert run.restart().finished().output == {"subject": "Invoice"}
    [shown] = list_triggers(home.app, home.key, account.name)
    assert (shown.state, shown.model_dump()["error"]["code"]) == ("error", code)


def test_a_refused_webhook_tells_its_sender_who_can_send_again(account, home):
    hook = find_hook(home.app, publish(account, {"kind": "webhook"}).token)

    def deliver(id):
        return accept(home.app, hook, "POST", {}, {}, {"idempotency-key": id}).result

    account.cap(workflow_runs=1)
    assert deliver("first") == "started"
    with pytest.raises(CapReachedError) as refused:
        deliver("second")

    assert account.name not in refused.value.message
    assert (deliver("first"), len(runs_of(home, account.name))) == ("repeated", 1)
    account.cap()
    assert deliver("second") == "started"
