"""A key of a test's own in a shared home, with its runs, caps and usage."""

import itertools
from dataclasses import replace

import pytest

from agent_runtime.engine.intake import Start, start_run
from agent_runtime.services.library import put_library_entry
from agent_runtime.services.runs import restart_run
from agent_runtime.services.usage import UsageQuery, report_usage, set_key_caps
from definitions.reader import Source
from resources.access import Policy
from resources.store import locks
from resources.store.keys import add_key, new_token, read_key, revoke_key, set_rights
from resources.store.tables.triggers import triggers
from resources.store.usage import Caps
from tests.support.home import Home, Run, copy_blank_home
from tests.support.remote import Remote, echo_last_message

NUMBERS = itertools.count()


class Account:
    def __init__(self, home, organisation_id=None, **granted):
        self.home, self.app, self.name = home, home.app, f"key{next(NUMBERS)}"
        owner = organisation_id or home.key.organisation_id
        self.key = self.app.store.write(
            lambda db: add_key(db, owner, self.name, new_token(), 0, is_person=False, **granted),
            locks.INSTALLATION,
        )

    def publish(self, definition):
        """Publish it under the account's name, with triggers that act as its key."""
        version = self.home.publish(definition, self.name)
        own = triggers.update().filter_by(workflow_id=version.workflow_id).values(key_id=self.key.id)
        self.app.store.write(lambda db: db.execute(own), locks.INSTALLATION)
        return version

    def start(self, definition, input=None):
        start = Start(self.publish(definition), input or {}, "api")
        return Run(self.home, start_run(self.app, self.key, start))

    def run(self, definition, input=None):
        return self.start(definition, input).finished()

    def restart(self, run, *steps):
        return Run(self.home, restart_run(self.app, self.key, run.id, steps))

    def cap(self, **caps):
        set_key_caps(self.app, self.home.key, self.name, Caps(**caps))

    def change(self, **rights):
        self.app.store.write(
            lambda db: set_rights(db, replace(read_key(db, self.key.id), **rights)), locks.INSTALLATION
        )

    def allow(self, **policy):
        self.change(policy=Policy(**policy))

    def revoke(self):
        self.app.store.write(lambda db: revoke_key(db, self.key, self.app.clock()), locks.INSTALLATION)

    def report(self, **query):
        return report_usage(self.app, self.key, UsageQuery(key=self.name, **query))

    def used(self):
        """Return the amounts that are not zero."""
        total = self.report().total.model_dump(exclude={"input_tokens", "output_tokens", "unpriced_turns"})
        return {name: amount for name, amount in total.items() if amount}


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory, blank_home):
    """A turn of its model "priced" costs 10 cents. Its default model has no known price."""
    folder = copy_blank_home(blank_home, tmp_path_factory.mktemp("shared") / "home")
    with Remote() as remote, Home(folder, remote, with_dagster=False) as home:
        prices = {"input_price_per_million": 8_000, "output_price_per_million": 10_000}
        priced = Source.of({"model": "stand-in", "base_url": f"{remote.url}/v1", **prices})
        put_library_entry(home.app, home.key, "model", "priced", priced)
        yield home


@pytest.fixture
def account(shared_home):
    remote = shared_home.remote
    remote.requests.clear()
    remote.gates.clear()
    remote.model = echo_last_message
    return Account(shared_home)
