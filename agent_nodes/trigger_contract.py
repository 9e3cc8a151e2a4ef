"""What a trigger kind is: a config model, and a coroutine that looks for occurrences."""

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
    id: str | None
    """Each trigger starts one run for an id, however often it arrives. None is new every time."""
    input: Json
    reply: dict[str, Json] | None = None
    """What the connection's kind needs to reply to it."""
    problem: str | None = None
    """Why it could not be read. Its run then fails at once, so that it is on record and blocks nothing."""
    is_echo: bool = False
    """It tells of a run's end, so its own run's end is not told of, which could go on for ever."""
    summary: str | None = None
    """Names it in the trigger's state if it starts no run. Whoever may read the workflow sees this."""
    skip_reason: str | None = None
    """Why it must start no run: one of a few fixed sentences, since the latest skips are kept for each."""


@dataclass(frozen=True)
class Asked:
    """Whom a notice was sent to."""

    recipient: str
    names: list[str]
    """The people that the decision names, if any."""
    is_open: bool


class Feed(Protocol):
    """A source of occurrences, and the triggers that listen to it."""

    @property
    def config(self) -> Any:
        """The trigger's config. None if the kind `shares_connection`."""

    @property
    def connection(self) -> Connection: ...

    @property
    def reach(self) -> Reach:
        """Where it may connect. A kind that opens connections of its own must keep to it."""

    @property
    def cursor(self) -> Json:
        """What was last delivered with, across restarts and versions; at first None."""

    @property
    def since(self) -> float:
        """When it was last switched on, in seconds since the epoch."""

    def now(self) -> float: ...

    async def deliver(self, arrivals: Sequence[Arrival], cursor: Json) -> None:
        """Return once the runs and the cursor are on disk, together. Only then confirm to the source."""

    async def asked(self, token: str) -> Asked:
        """Look up a choice that was sent through this connection, or raise `DagwrightError`."""

    async def answer(self, token: str, name: str) -> str:
        """Answer with a choice as the named person, and return the outcome; or raise `DagwrightError`."""


class TriggerKind:
    """One instance serves one feed, for as long as neither its config nor its connection changes."""

    name: ClassVar[str]
    Config: ClassVar[type[TriggerConfig]] = TriggerConfig
    is_polled: ClassVar[bool] = True
    shares_connection: ClassVar[bool] = False
    """True if the source allows one reader, so that all triggers on a connection share a feed."""

    @classmethod
    def identity(cls, config: Any) -> str:
        """Return what makes this the same trigger in a later version."""
        return ""

    @classmethod
    def publishing_problems(cls, config: Any) -> dict[str, str]:
        """Return, by field, what a new definition is refused for. A stored version loads all the same."""
        return {}

    @classmethod
    def check_secrets(cls, config: Any, secrets: dict[str, str]) -> None:
        """Raise `StepError` if a secret that the config names is of no use. It shows as the state."""

    async def poll(self, feed: Feed) -> float:
        """Deliver what is new, and return the seconds until the next poll.

        A `StepError` becomes the trigger's state, and the poll is tried again.
        """
        raise NotImplementedError

    async def close(self) -> None:
        """Let go of what is open."""


def trigger_kind(name: str) -> type[TriggerKind]:
    found: type[TriggerKind] = plugins.load(plugins.TRIGGER_KINDS, name)
    return found


def parse_trigger(fields: Any) -> TriggerConfig:
    chosen: type[TriggerKind] = plugins.choose(plugins.TRIGGER_KINDS, fields, "kind", "trigger")
    return chosen.Config.model_validate(fields)


Trigger = Annotated[TriggerConfig, PlainValidator(parse_trigger), WithJsonSchema({"x-trigger": True})]
