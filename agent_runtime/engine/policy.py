"""Whether a run may start, take a step or make a call: by its key's rights as they are now, and by caps.

`check_start` and `_read_standing` are the two places where all that can stop a run is asked. For a copy
from the marketplace, that includes its subscription.

Works out the `Reach` that is handed down to tools, connections and models.

What a workflow names, and what it uses without naming it.
"""

import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from agent_nodes.errors import ForbiddenError, RefusedError
from agent_nodes.fields import PromptName, walk
from agent_nodes.library import ModelChoice
from agent_nodes.reach import ANYWHERE, Reach
from agent_runtime.engine.app_context import AppContext
from agent_runtime.services.marketplace.approvals import Destination, require_connection
from definitions.workflow import Workflow
from resources.access import Capability, Organisation, Rights, Use
from resources.models.config import ModelConfig
from resources.store.database import Connection
from resources.store.marketplace import CopyRecord, read_copy
from resources.store.organisations import read_organisation, read_rights
from resources.store.records import RunRecord
from resources.store.usage import Allowance, Amounts, Measure, add_usage, allowances_over

TURN: tuple[Measure, ...] = ("turns", "tokens", "cost")
TOOL_CALL: tuple[Measure, ...] = ("tool_calls",)

# Only steps that call nothing go by rights as old as this. A read takes 0.1 ms, a sixth of one.
FRESH_FOR_SECONDS = 0.1


def links_of(workflow: Workflow) -> frozenset[tuple[str, str]]:
    """Return its links, with the default model if an agent or a prompt that is used names no other."""
    choices = [workflow.agents[name].model for kind, name in workflow.links if kind == "agent"]
    for part in walk([node.config for node in workflow.nodes.values()]):
        if isinstance(part.value, ModelChoice):
            prompts = (workflow.prompts[value] for _, value in part.value if isinstance(value, PromptName))
            choices.append(part.value.model or next((prompt.model for prompt in prompts), None))
    return workflow.links | {("model", "default")} if None in choices else workflow.links


def key_reach(rights: Rights) -> Reach:
    return replace(_of(rights.organisation), hosts=rights.key.policy.hosts)


def organisation_reach(app: AppContext, organisation_id: int) -> Reach:
    with app.store.read() as db:
        return _of(read_organisation(db, organisation_id))


def model_reach(app: AppContext, config: ModelConfig, reach: Reach) -> Reach:
    """The installation's model is the operator's choice, wherever it is and whoever asks."""
    return ANYWHERE if config is app.default_model else reach


def _of(organisation: Organisation) -> Reach:
    return Reach(networks=None if organisation.is_own else organisation.allowed_networks)


@dataclass(frozen=True)
class Needs:
    """What a call asks of the run's key."""

    uses: tuple[tuple[Use, str], ...] = ()
    measures: tuple[Measure, ...] = ()
    """Those of which something must be left."""
    counts: Amounts | None = None
    """What it uses by being made, however it ends."""


NOTHING = Needs()
Transact = Callable[[Callable[[Connection], Any]], Awaitable[Any]]
OnRefusal = Callable[[Connection, RefusedError], None]


@dataclass(frozen=True)
class Clearance:
    """What held when a call was let through."""

    rights: Rights
    money_cap: Allowance | None


@contextmanager
def refusing() -> Iterator[None]:
    """Turn what a key is forbidden into the error that ends its run."""
    try:
        yield
    except ForbiddenError as error:
        raise RefusedError(error.code.replace("forbidden", "not_allowed"), error.message) from None


def check_start(db: Connection, organisation_id: int, key_id: int, workflow: Workflow, now: float) -> None:
    """Raise `RefusedError` unless the key may start the workflow now."""
    _check_may_run(db, read_rights(db, key_id, now), workflow, now)
    for allowance in allowances_over(db, organisation_id, key_id, now):
        if allowance.reached():
            allowance.check(measures_of(workflow))


def count_start(db: Connection, workflow: Workflow, run: RunRecord) -> None:
    """Count the run or refuse it, in the transaction that adds it, so that a cap on runs is exact."""
    check_start(db, run.organisation_id, run.key_id, workflow, run.created_at)
    add_usage(db, run, workflow.name, run.created_at, Amounts(workflow_runs=1))


def measures_of(workflow: Workflow) -> tuple[Measure, ...]:
    """A workflow that calls no model goes on working when the tokens are spent."""
    kinds = {kind for kind, _ in links_of(workflow)}
    return ("workflow_runs", *(TURN if "model" in kinds else ()), *(TOOL_CALL if "tool" in kinds else ()))


def _check_may_run(db: Connection, rights: Rights, workflow: Workflow, now: float) -> CopyRecord | None:
    """Return the copy that the workflow is, or is a part of."""
    copy = read_copy(db, workflow.copied.copy_id, now) if workflow.copied else None
    if copy and (refusal := copy.refusal()):
        raise refusal
    with refusing():
        rights.require("runs")
        rights.require_use("workflow", copy.name if copy and copy.is_linked else workflow.name)
    return copy


class Permit:
    """Checks the steps and calls of a run while a worker holds it. Its checks raise `RefusedError`."""

    def __init__(self, app: AppContext, run: RunRecord, workflow: Workflow) -> None:
        self._app = app
        self._run = run
        self._workflow = workflow
        self._rights: Rights | None = None
        self._read_at = 0.0
        self.approved: list[Destination] | None = [] if workflow.copied else None
        """For a copy: where it may call, as of the last check."""

    def forget(self) -> None:
        """Have the next check read the key again, because the run has waited for something."""
        self._rights = None

    def check_step(self) -> Rights:
        if self._rights is None or time.monotonic() - self._read_at > FRESH_FOR_SECONDS:
            self._rights = None
            with self._app.store.read() as db:
                self._rights, self._read_at = self._read_standing(db), time.monotonic()
        return self._rights

    def rights(self) -> Rights:
        """Return them as they are now, and refuse nothing."""
        with self._app.store.read() as db:
            return read_rights(db, self._run.key_id, self._app.clock())

    def check_use(self, kind: Use, name: str) -> None:
        with refusing():
            self._require_use(self.check_step(), kind, name)

    def check_capability(self, capability: Capability) -> None:
        with refusing():
            self.check_step().require(capability)

    async def clear(self, needs: Needs, transact: Transact, on_refusal: OnRefusal | None = None) -> Clearance:
        """Check and count a call, in the transaction that commits the journal just before it is made."""

        def check(db: Connection) -> Clearance | RefusedError:
            try:
                return self._clear(needs, db)
            except RefusedError as refusal:
                if on_refusal:
                    on_refusal(db, refusal)
                # Raised here, it would roll the journal back.
                return refusal

        verdict: Clearance | RefusedError = await transact(check)
        if isinstance(verdict, RefusedError):
            raise verdict
        return verdict

    def _clear(self, needs: Needs, db: Connection) -> Clearance:
        rights, run, now = self._read_standing(db), self._run, self._app.clock()
        with refusing():
            for kind, name in needs.uses:
                self._require_use(rights, kind, name)
        allowances = allowances_over(db, run.organisation_id, run.key_id, now) if needs.measures else []
        for allowance in allowances:
            allowance.check(needs.measures)
        if needs.counts:
            add_usage(db, run, self._workflow.name, now, needs.counts)
        return Clearance(rights, next((each for each in allowances if each.caps.cost is not None), None))

    def _read_standing(self, db: Connection) -> Rights:
        """Return the key's rights, or refuse if the run may not go on at all."""
        now = self._app.clock()
        rights = read_rights(db, self._run.key_id, now)
        if copy := _check_may_run(db, rights, self._workflow, now):
            self.approved = [Destination.model_validate(each) for each in copy.approved]
        return rights

    def _require_use(self, rights: Rights, kind: Use, name: str) -> None:
        rights.require_use(kind, name)
        if kind == "connection" and self.approved is not None:
            require_connection(self.approved, name)
