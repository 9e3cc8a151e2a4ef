"""The trigger contract: a `TriggerKind` polls a source, and delivers what is new to a `Feed`.

The feed stores the arrivals and the source's cursor in one commit, so a crash neither loses an arrival nor
starts its run twice.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Protocol

from pydantic import Field, PlainValidator, WithJsonSchema

from agent_nodes import plugins
from agent_nodes.connection_contract import Connection
from agent_nodes.expressions import Condition
from agent_nodes.fields import Name, Strict
from agent_nodes.reach import Reach
from agent_nodes.values import Json


class TriggerConfig(Strict):
    """The fields that every entry of `starts_on` has."""

    kind: str
    id: Name | None = Field(
        None, description="A fixed id, so that the trigger keeps its identity when its other fields change."
    )
    when: Condition | None = Field(
        None, description="Start a run only if this condition is true for the input."
    )


@dataclass(frozen=True)
class Arrival:
    """One item from a source, such as an email, which may start a run."""

    id: str | None
    """Deduplicates: a trigger starts one run per id, however often it arrives. None is always new."""
    input: Json
    reply: dict[str, Json] | None = None
    """What the connection's kind needs in order to reply to it."""
    problem: str | None = None
    """Why it could not be read. Its run fails at once, which records it without blocking the source."""
    is_echo: bool = False
    """True if it reports the end of a run. The run that it starts then reports no end, to avoid a loop."""
    summary: str | None = None
    """Describes it in the list of skipped arrivals, which anyone who can read the workflow can see."""
    skip_reason: str | None = None
    """Why it must not start a run. Use a few fixed sentences: the latest skips are kept per reason."""


@dataclass(frozen=True)
class Asked:
    """The recipient of a decision's notice, and the state of that decision."""

    recipient: str
    names: list[str]
    """The people that the decision names, if any."""
    is_open: bool


class Feed(Protocol):
    """What `TriggerKind.poll` works with: a source's config and cursor, and the way to start runs."""

    @property
    def config(self) -> Any:
        """The trigger's config. None if the kind `shares_connection`."""

    @property
    def connection(self) -> Connection: ...

    @property
    def reach(self) -> Reach:
        """Where it may connect. A kind that opens its own sockets must enforce this."""

    @property
    def cursor(self) -> Json:
        """The cursor last passed to `deliver`, or None at first. It survives restarts and new versions."""

    @property
    def since(self) -> float:
        """When the trigger was last switched on, in seconds since the epoch."""

    def now(self) -> float: ...

    async def deliver(self, arrivals: Sequence[Arrival], cursor: Json) -> None:
        """Store the arrivals and the cursor in one commit. Acknowledge them to the source only afterwards."""

    async def asked(self, token: str) -> Asked:
        """Look up the token of a `Choice` sent through this connection, or raise `DagwrightError`."""

    async def answer(self, token: str, name: str) -> str:
        """Answer a decision as the named person. Return the outcome, or raise `DagwrightError`."""


class TriggerKind:
    """A kind of trigger. Each feed has its own instance, until its config or its connection changes."""

    name: ClassVar[str]
    Config: ClassVar[type[TriggerConfig]] = TriggerConfig
    is_polled: ClassVar[bool] = True
    """False if `poll` is never called because requests start its runs, as with a webhook."""
    shares_connection: ClassVar[bool] = False
    """True if the source allows only one reader. All triggers on a connection then share one feed."""

    @classmethod
    def identity(cls, config: Any) -> str:
        """Return a key that identifies this trigger across versions, so that it keeps its cursor."""
        return ""

    @classmethod
    def publishing_problems(cls, config: Any) -> dict[str, str]:
        """Return error messages by field. They block publishing, but not the loading of a stored version."""
        return {}

    @classmethod
    def check_secrets(cls, config: Any, secrets: dict[str, str]) -> None:
        """Raise `StepError` if a secret that the config names is unusable. The trigger's state shows it."""

    async def poll(self, feed: Feed) -> float:
        """Deliver what is new, and return the number of seconds until the next poll.

        If it raises `StepError`, the trigger's state shows the error, and the poll is retried.
        """
        raise NotImplementedError

    async def close(self) -> None:
        """Close any open connections."""


def trigger_kind(name: str) -> type[TriggerKind]:
    found: type[TriggerKind] = plugins.load(plugins.TRIGGER_KINDS, name)
    return found


def parse_trigger(fields: Any) -> TriggerConfig:
    chosen: type[TriggerKind] = plugins.choose(plugins.TRIGGER_KINDS, fields, "kind", "trigger")
    return chosen.Config.model_validate(fields)


Trigger = Annotated[TriggerConfig, PlainValidator(parse_trigger), WithJsonSchema({"x-trigger": True})]
"""A config field that contains a trigger of any installed kind."""
