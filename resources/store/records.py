"""Rows as the runtime holds them. A field has the name of its column."""

import secrets
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from agent_nodes.api_types import OPEN_RUN, CallStatus, RunStatus, StepStatus
from agent_nodes.errors import OUTCOME_UNKNOWN
from agent_nodes.models import Usage
from agent_nodes.values import Json
from resources.store.call_kinds import CallKind

Debugging = Literal["serial", "watched"]
"""A run that was started for debugging does one thing at a time. One joined later is only watched."""

OPEN_STEP: tuple[StepStatus, ...] = ("running", "waiting")
OPEN_CALL: tuple[CallStatus, ...] = ("started", "waiting")


CARRIED = 0
"""The `attempt` of a call that was made in an earlier run, and that a restart took over."""


class StepKey(NamedTuple):
    node: str
    item: int | None = None

    def __str__(self) -> str:
        return self.node if self.item is None else f"{self.node}[{self.item}]"


@dataclass(kw_only=True)
class Spending:
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    scripted: bool = False
    """Whether any of it came from the scripted model."""

    @property
    def usage(self) -> Usage:
        return Usage(input_tokens=self.input_tokens, output_tokens=self.output_tokens, cost=self.cost)

    @property
    def is_free(self) -> bool:
        return not (self.input_tokens or self.output_tokens or self.scripted) and self.cost == 0

    def spend(self, other: "Spending") -> None:
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        self.scripted |= other.scripted


@dataclass(kw_only=True)
class RunRecord(Spending):
    id: str
    organisation_id: int
    key_id: int
    workflow_id: int
    version_id: int
    started_via: str
    created_at: float
    expires_at: float
    status: RunStatus = "queued"
    parent_id: str | None = None
    parent_node: str | None = None
    depth: int = 0
    restart_of: str | None = None
    restarted_from: list[str] | None = None
    """The steps that a restart was asked to begin at: none if it continues, and None if nobody asked."""
    debugging: Debugging | None = None
    trigger_id: int | None = None
    is_echo: bool = False
    """Whether another run's end started it or its root, so that its own end starts nothing."""
    callback_token: str = field(default_factory=lambda: secrets.token_urlsafe(24))
    concurrency_key: str | None = None
    queue_position: int | None = None
    waits_in_queue: bool = False
    error: dict[str, Any] | None = None
    started_at: float | None = None
    ended_at: float | None = None
    idle: bool = False
    only_decisions_left: bool = False
    due_at: float | None = None
    wake_seq: int = 0
    reserved_for: str | None = None
    lease_holder: str | None = None
    lease_epoch: int = 0
    recoveries: int = 0

    @property
    def is_open(self) -> bool:
        return self.status in OPEN_RUN


@dataclass(kw_only=True)
class RunValues:
    input: Json
    variables: dict[str, Json]
    """Those given at the start, which override the workflow's."""
    pinned_versions: dict[str, int] = field(default_factory=dict)
    """The version of each child workflow that was read from a file beside its parent."""
    idempotency_seeds: dict[str, str] = field(default_factory=dict)
    """What a step's idempotency keys are made from, if not the run's id. "" names every other step."""
    variables_as_of: dict[str, int] = field(default_factory=dict)
    """For a restart: the position at which a step that is done again first saw the variables."""
    stand_ins: dict[str, Json] = field(default_factory=dict)
    """For a test or a trial run: what some steps give in place of doing their work."""
    only_node: str | None = None
    """For trying one node: its step is the whole run, and its output the run's."""
    origin: dict[str, Json] | None = None
    """The message that started the root run: its `connection`, and what that needs to `reply`."""
    output: Json = None

    def idempotency_seed(self, step: StepKey, run_id: str) -> str:
        return self.idempotency_seeds.get(str(step), self.idempotency_seeds.get("", run_id))


@dataclass(kw_only=True)
class StepRecord(Spending):
    node: str
    item: int | None
    status: StepStatus
    position: int
    """When it began, on the run's own counter. It sees only what had ended by then."""
    ended_position: int | None = None
    attempts: int = 0
    reused: bool = False
    stood_in: bool = False
    at_checkpoint: bool = False
    """It stands at one of the debugger's checkpoints: inside it if it is open, and else after its end."""
    busy_seconds: float = 0
    outcome: str | None = None
    error: dict[str, Any] | None = None
    retryable: bool = False
    started_at: float | None = None
    ended_at: float | None = None
    item_count: int | None = None
    assigned: dict[str, Json] | None = None
    input: Json = None
    output: Json = None

    @property
    def key(self) -> StepKey:
        return StepKey(self.node, self.item)

    @property
    def is_open(self) -> bool:
        return self.status in OPEN_STEP

    @property
    def is_settled(self) -> bool:
        """Whether what comes after it may go by how it ended."""
        return self.status not in OPEN_STEP and not self.at_checkpoint


@dataclass(kw_only=True)
class CallRecord(Spending):
    node: str
    item: int | None
    key: str
    attempt: int
    kind: CallKind
    digest: str
    status: CallStatus
    position: int
    started_at: float
    name: str | None = None
    discarded: bool = False
    """A later attempt makes this call again. The row stays, as a record of what was paid for."""
    ended_position: int | None = None
    awaits: str | None = None
    due_at: float | None = None
    error: dict[str, Any] | None = None
    retryable: bool = False
    ended_at: float | None = None
    idempotent: bool = True
    """False if making the call a second time could have a second effect."""
    request: Json = None
    result: Json = None

    @property
    def step_key(self) -> StepKey:
        return StepKey(self.node, self.item)

    @property
    def outcome_is_unknown(self) -> bool:
        """Whether the call is not idempotent, and nobody can tell whether it took effect."""
        was_cut_off = self.status in ("started", "cancelled")
        return not self.idempotent and (was_cut_off or OUTCOME_UNKNOWN in (self.error or {}))

    @property
    def may_have_taken_effect(self) -> bool:
        """Whether making the call again could repeat its effect."""
        return not self.idempotent and (self.status == "succeeded" or self.outcome_is_unknown)


@dataclass(frozen=True)
class Event:
    kind: Literal["run", "step", "log", "text", "decision"]
    happened_at: float
    data: dict[str, Any]
    id: int | None = None


@dataclass
class Edit:
    """Values that were changed in the debugger."""

    id: int
    variables: dict[str, Json]
    outputs: dict[str, Json]
    position: int | None
    """None until the run's holder has taken it in."""
    replaced: dict[str, Json] | None
    """The outputs as they were, which steps that had already begun go on seeing."""
