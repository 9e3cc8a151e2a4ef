"""What a node asks of a person, a key or an agent, and the answer it gets."""

from typing import Any, Literal

from pydantic import BaseModel


def read_only_fields(form: dict[str, Any] | None) -> set[str]:
    """Return the names of the form's fields that no answer may change."""
    schemas = (form or {}).get("properties", {})
    return {name for name, schema in schemas.items() if isinstance(schema, dict) and schema.get("readOnly")}


class Decider(BaseModel, frozen=True):
    kind: Literal["human", "key", "agent", "deadline"]
    name: str | None


class Answer(BaseModel):
    outcome: str
    by: Decider
    comment: str | None = None
    fields: dict[str, Any] = {}


class Notice(BaseModel):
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
    """Who of that kind may answer; none means any."""
    form: dict[str, Any] | None = None
    values: dict[str, Any] = {}
    quorum: int = 1
    people: dict[str, list[str]] = {}
    """For a person's name, the addresses and chat ids from which that person answers notices."""
    deadline_seconds: float | None = None
    on_deadline: str | None = None
    """The outcome that the node will take at the deadline, so that those who are asked can be told."""
    fails_at_deadline: bool = False
    notices: list[Notice] = []

    @property
    def names_and_addresses(self) -> list[str]:
        """Those who are asked by name, and the addresses that `people` gives for them."""
        return [*self.names, *(address for name in self.names for address in self.people.get(name, ()))]
