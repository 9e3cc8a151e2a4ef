"""The kinds of call that a step can make, and how the rest of the product treats each.

To add a kind, add a member here with its traits, and write the function that makes the call in
`agent_runtime/engine/calls/`. Restarts, run pages, metrics, traces and test export go by the traits.
"""

from enum import Flag, StrEnum, auto
from typing import Self

RATE_LIMIT = "rate_limit"
"""The name of the timer with which a call waits for room in a rate limit."""


class Trait(Flag):
    NONE = 0
    BOOKKEEPING = auto()
    """It only marks a place in the journal, so the API, run pages, metrics and traces leave it out."""
    AUXILIARY = auto()
    """It prepares or wraps other calls. A run's page lists those calls and not this one."""
    OUTBOUND = auto()
    """It is a request to another system, so its span in a trace is a client span."""
    FIXED_NAME = auto()
    """Its name comes from the definition and never from a run's data, so a trace may show it."""
    STORED_ANSWER = auto()
    """Its answer can be had again after a crash, so saving it needs no commit of its own."""
    HAS_DEADLINE = auto()
    """An empty result means that its deadline passed. A restart then waits again."""
    ENDS_BY_ITSELF = auto()
    """Its wait can end with no person's help, so a run that waits for it is not only awaiting decisions."""
    NOTE = auto()
    """It uses no earlier call's result, so a failure before it can still be retried."""
    REPEATABLE_IN_TESTS = auto()
    """A test that is exported from a run can make it again, and so needs no stand-in for its step."""


class CallKind(StrEnum):
    """The values are stored in the journal and shown by the API, so they never change."""

    traits: Trait

    def __new__(cls, value: str, traits: Trait = Trait.NONE) -> Self:
        kind = str.__new__(cls, value)
        kind._value_, kind.traits = value, traits
        return kind

    MODEL = "model", Trait.OUTBOUND | Trait.FIXED_NAME
    TOOL = "tool", Trait.OUTBOUND | Trait.FIXED_NAME
    SEND = "send", Trait.OUTBOUND | Trait.FIXED_NAME
    PLUGIN = "plugin", Trait.NONE
    """Whatever a plugin passes to `Step.call`."""
    CHILD = "child", Trait.FIXED_NAME
    DECISION = "decision", Trait.STORED_ANSWER | Trait.HAS_DEADLINE | Trait.REPEATABLE_IN_TESTS
    TIMER = "timer", Trait.STORED_ANSWER | Trait.ENDS_BY_ITSELF | Trait.REPEATABLE_IN_TESTS
    EVENT = "event", Trait.HAS_DEADLINE | Trait.ENDS_BY_ITSELF
    STATE = "state", Trait.NONE
    """A read or write of the workflow's memory."""
    THREAD = "thread", Trait.NONE
    FILE = "file", Trait.FIXED_NAME
    """Reading a file as rows or text, or making one."""
    KNOWLEDGE = "knowledge", Trait.FIXED_NAME
    """A search of a knowledge base, or a change to one of its documents."""
    EMBEDDING = "embedding", Trait.OUTBOUND | Trait.FIXED_NAME
    DESCRIPTION = "description", Trait.AUXILIARY
    """What a tool or a child workflow says about itself to an agent."""
    PAGE = "page", Trait.AUXILIARY
    """One page of a paginated tool call."""
    NODE = "node", Trait.AUXILIARY | Trait.REPEATABLE_IN_TESTS
    """A node that runs inside another's step, such as a state of a state machine."""
    CODE = "code", Trait.AUXILIARY | Trait.REPEATABLE_IN_TESTS
    """The result of a code tool."""
    CHOICE = "choice", Trait.BOOKKEEPING | Trait.NOTE | Trait.STORED_ANSWER
    """What code was told that no call decides: the time, a random seed, or which call ended first."""
    MAP = "map", Trait.BOOKKEEPING | Trait.REPEATABLE_IN_TESTS
    """Where an attempt of a map began."""
    ADMISSION = "admission", Trait.BOOKKEEPING | Trait.NOTE
    """Marks that a rate limit has counted the call of a code or workflow tool."""
    FALLBACK = "fallback", Trait.BOOKKEEPING | Trait.NOTE | Trait.REPEATABLE_IN_TESTS
    """Which models have failed to take a turn, while their fallbacks are being asked."""
    APPROVED = "approved", Trait.BOOKKEEPING | Trait.NOTE | Trait.REPEATABLE_IN_TESTS
    """The input that was approved for a call which did not finish, while it waits for a new approval."""
    CHECKPOINT = "checkpoint", Trait.BOOKKEEPING | Trait.REPEATABLE_IN_TESTS
    LOG = "log", Trait.BOOKKEEPING | Trait.NOTE | Trait.REPEATABLE_IN_TESTS

    def has(self, traits: Trait) -> bool:
        """Return whether the kind has any of the traits."""
        return bool(self.traits & traits)

    @classmethod
    def having(cls, traits: Trait) -> list[Self]:
        return [kind for kind in cls if kind.has(traits)]
