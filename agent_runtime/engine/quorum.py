"""Counts a decision's answers. A quorum is a number of distinct people who agree on the same values.

The same values: an answer that edits the form begins a new *revision*, and only answers to the latest
revision count.

Distinct people: we cannot tell whether the member `ada`, `ada@example.com` and chat user 1001 are one person
or three. So each answer has a *channel*, within which different names are different people, and only answers
in one channel are added up. A decision's `people` field says who is who, and so moves addresses into the
channel of member names.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from email.utils import parseaddr

from agent_nodes.api_types import DecisionStatus
from agent_nodes.contract import Question
from agent_nodes.values import Json, digest
from resources.store.decisions import BY_NAME, DecisionRecord, GivenAnswer

BY_EMAIL = "email"

MIXED_CHANNELS = (
    "Answers given in different ways (signed in, by email, in a chat) are not added up, since they could be"
    " one person's. The quorum has to be reached in one of these ways."
)


@dataclass(frozen=True)
class Person:
    channel: str
    name: str

    def gave(self, given: GivenAnswer) -> bool:
        name = given.answer.by.name or ""
        if self.channel == given.channel == BY_NAME:
            return name == self.name
        return _normalise(name) == _normalise(self.name)


def person_at(question: Question, connection: str, address: str) -> Person:
    """Return the person who answers from this address, to a notice sent through this connection."""
    for name, addresses in question.people.items():
        if _normalise(address) in map(_normalise, addresses):
            return Person(BY_NAME, name)
    return Person(BY_EMAIL if _is_email(address) else f"connection:{connection}", address)


def _is_email(address: str) -> bool:
    return "@" in address[1:]


def _normalise(address: str) -> str:
    """`Ada <ADA+bills@example.com>` reaches the same person as `ada@example.com`, and 01001 as 1001."""
    if not _is_email(address):
        return address.casefold().lstrip("0")
    user, _, domain = (parseaddr(address)[1] or address).casefold().rpartition("@")
    return f"{user.partition('+')[0]}@{domain}"


def edits(before: dict[str, Json], after: dict[str, Json]) -> dict[str, Json]:
    """Return the fields that differ. One that was taken out is None."""
    changed = {n: v for n, v in after.items() if n not in before or digest(before[n]) != digest(v)}
    return changed | {name: None for name in before if name not in after}


@dataclass(frozen=True)
class Tally:
    """The state of a vote, computed from a decision's stored answers alone."""

    question: Question
    revisions: list[dict[str, Json]]
    """The form's values as first asked, and after each edit."""
    counted: list[GivenAnswer]
    """The answers to the latest revision."""

    @classmethod
    def of(cls, decision: DecisionRecord, *more: GivenAnswer) -> "Tally":
        question = decision.question
        revisions, counted = [question.values], list[GivenAnswer]()
        for given in (*decision.answers, *more):
            # With a quorum of one the first answer decides, so its edit needs nobody else's agreement.
            if question.quorum > 1 and edits(revisions[-1], given.answer.fields):
                revisions.append(given.answer.fields)
                counted = []
            counted.append(given)
        return cls(question, revisions, counted)

    @property
    def revision(self) -> int:
        return len(self.revisions) - 1

    @property
    def values(self) -> dict[str, Json]:
        return self.revisions[-1]

    def answer_of(self, person: Person) -> GivenAnswer | None:
        return next(filter(person.gave, self.counted), None)

    @property
    def agreeing(self) -> int:
        """The largest number of distinct people who gave the same outcome."""
        return max((self._people_giving([outcome]) for outcome in self.question.outcomes), default=0)

    @property
    def mixes_channels(self) -> bool:
        return len(set(map(self._channel, self.counted))) > 1

    @property
    def status(self) -> DecisionStatus:
        question = self.question
        if self.agreeing >= question.quorum:
            return "answered"
        least_dissent = min(
            self._people_giving([other for other in question.outcomes if other != outcome])
            for outcome in question.outcomes
        )
        is_out_of_reach = question.names and len(question.names) - least_dissent < question.quorum
        return "split" if is_out_of_reach else "open"

    def _people_giving(self, outcomes: Sequence[str]) -> int:
        channels = Counter(self._channel(given) for given in self.counted if given.answer.outcome in outcomes)
        return max(channels.values(), default=0)

    def _channel(self, given: GivenAnswer) -> str:
        """Return the group in which the answer is counted. Answers in different groups are not added up.

        If a decision needs everyone it names, such as both of `[ada, 1001]`, they are known to be different
        people, so they count together however they answer.
        """
        names = self.question.names
        is_needed = len(names) == self.question.quorum and any(
            Person(BY_NAME, name).gave(given) for name in names
        )
        return BY_NAME if is_needed else given.channel
