"""Conditional writes (RFC 9110, 13.1): change a library entry or a connection only if nobody else has."""

from dataclasses import dataclass

from agent_nodes.errors import DagwrightError


class PreconditionError(DagwrightError):
    """The stored revision is not the one that the writer expected."""


@dataclass(frozen=True)
class Precondition:
    """The headers `If-Match` and `If-None-Match`. Without either, whatever is stored is replaced."""

    if_match: str | None = None
    if_none_match: str | None = None

    def require(self, kind: str, name: str, revision: str | None) -> None:
        """Check the stored `revision`, which must be read in the transaction that replaces it."""
        if self.if_match is not None and not _matches(self.if_match, revision):
            what = "changed" if revision else "deleted"
            message = f'Someone else has {what} the {kind} "{name}" since you read it.'
            raise PreconditionError("entry_changed", message)
        if self.if_none_match is not None and _matches(self.if_none_match, revision):
            message = f'The name "{name}" is taken. Choose another, or edit that {kind}.'
            raise PreconditionError("name_taken", message)


UNCONDITIONAL = Precondition()


def etag_of(revision: str) -> str:
    return f'"{revision}"'


def _matches(header: str, revision: str | None) -> bool:
    # A proxy that compresses replies marks their tags as weak.
    tags = {tag.strip().removeprefix("W/") for tag in header.split(",")}
    return revision is not None and bool(tags & {"*", etag_of(revision)})
