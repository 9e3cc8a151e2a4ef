"""The types of a decision: the `Question` that a node asks a person, a key or an agent, and its `Answer`."""

from typing import Any, Literal

from pydantic import BaseModel


class Notice(BaseModel):
    """A message that announces an open decision, optionally after a delay and repeatedly."""

    connection: str
    to: list[str]
    subject: str
    text: str
    after_seconds: float = 0
    every_seconds: float | None = None


class Question(BaseModel):
    text: str
    outcomes: list[str]
    kind: Literal["human", "key", "agent"] = "human"
    names: list[str] = []
    """Who may answer, among deciders of that `kind`. Empty means anyone."""
    form: dict[str, Any] | None = None
    """A JSON Schema for the fields to fill in with the answer. `values` holds their initial values."""
    values: dict[str, Any] = {}
    quorum: int = 1
    people: dict[str, list[str]] = {}
    """The addresses and chat ids of each person, so that someone with several counts once."""
    deadline_seconds: float | None = None
    on_deadline: str | None = None
    """The outcome that the node takes at the deadline. It is here so that deciders can be shown it."""
    fails_at_deadline: bool = False
    notices: list[Notice] = []

    @property
    def names_and_addresses(self) -> list[str]:
        """The names in `names`, followed by their addresses from `people`."""
        return [*self.names, *(address for name in self.names for address in self.people.get(name, ()))]


class Decider(BaseModel, frozen=True):
    kind: Literal["human", "key", "agent", "deadline"]
    name: str | None


class Answer(BaseModel):
    outcome: str
    by: Decider
    comment: str | None = None
    fields: dict[str, Any] = {}


def read_only_fields(form: dict[str, Any] | None) -> set[str]:
    """Return the names of the form's fields that no answer may change."""
    schemas = (form or {}).get("properties", {})
    return {name for name, schema in schemas.items() if isinstance(schema, dict) and schema.get("readOnly")}
