"""The kinds of thing that a key may do, and which of them each role gives.

Which models, tools, connections, hosts and workflows a key may use.

Passwords. Hashing is slow on purpose, so keep it off the event loop and the store's writer.
"""

import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address
from typing import Annotated, Literal, get_args

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from agent_nodes.errors import DagwrightError
from agent_nodes.reach import HOST_NAME, host_matches, plain_host

SHORTEST, LONGEST = 10, 256

Use = Literal["model", "tool", "connection", "host", "workflow"]
USES: tuple[Use, ...] = get_args(Use)
MOST_ENTRIES = 500

Capability = Literal[
    "read", "runs", "workflows", "library", "threads", "decisions", "secrets", "marketplace", "admin"
]
Role = Literal["admin", "builder", "decider", "viewer"]

CAPABILITIES: tuple[Capability, ...] = get_args(Capability)
EVERYTHING = frozenset(CAPABILITIES)
USUAL = EVERYTHING - {"admin"}
"""What a key gets if its maker does not choose."""

MEANING: dict[Capability, str] = {
    "read": "read workflows, runs, decisions and usage",
    "runs": "start, cancel and debug runs",
    "workflows": "edit and publish workflows and their triggers",
    "library": "change the library's agents, prompts and tools",
    "threads": "keep conversations in threads",
    "decisions": "answer decisions",
    "secrets": "change secrets, connections and models",
    "marketplace": "publish to the marketplace and install from it",
    "admin": "manage members, keys and caps, and read the audit log",
}

ROLES: dict[Role, frozenset[Capability]] = {
    "admin": EVERYTHING,
    "builder": EVERYTHING - {"secrets", "admin"},
    "decider": frozenset({"read", "decisions"}),
    "viewer": frozenset({"read"}),
}


def hash_password(password: str) -> str:
    if not SHORTEST <= len(password) <= LONGEST:
        raise DagwrightError(
            "weak_password", f"A password must have from {SHORTEST} to {LONGEST} characters."
        )
    return PasswordHasher().hash(_as_bytes(password))


def is_password(password: str, stored_hash: str | None) -> bool:
    """With no hash it takes as long, so that the time does not tell who is a member."""
    if stored_hash is None:
        PasswordHasher().hash(_as_bytes(password))
        return False
    try:
        return PasswordHasher().verify(stored_hash, _as_bytes(password))
    except VerifyMismatchError:
        return False


def _as_bytes(password: str) -> bytes:
    # Keyboards differ in how they compose an accented letter.
    return unicodedata.normalize("NFKC", password).encode(errors="replace")


def host_pattern(written: str) -> str:
    pattern = plain_host(written)
    with suppress(ValueError):
        return str(ip_address(pattern))
    if not HOST_NAME.fullmatch(pattern.removeprefix("*.")):
        raise ValueError(
            f'"{written}" is not a host. Write it as api.example.com or *.example.com, '
            "without a scheme, port or path."
        )
    return pattern


_Entry = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=255)]
_Names = Annotated[tuple[_Entry, ...], Field(max_length=MOST_ENTRIES)]
_Hosts = Annotated[
    tuple[Annotated[_Entry, AfterValidator(host_pattern)], ...], Field(max_length=MOST_ENTRIES)
]


class Policy(BaseModel):
    """Each field lists what may be used. Null allows any, and an empty list none."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    models: _Names | None = None
    tools: _Names | None = None
    connections: _Names | None = None
    hosts: _Hosts | None = None
    workflows: _Names | None = None

    def listed(self, kind: Use) -> tuple[str, ...] | None:
        names: tuple[str, ...] | None = getattr(self, f"{kind}s")
        return names

    def allows(self, kind: Use, name: str) -> bool:
        listed = self.listed(kind)
        if listed is None:
            return True
        return any(host_matches(pattern, name) for pattern in listed) if kind == "host" else name in listed

    def beyond(self, other: "Policy") -> list[str]:
        """Say what this policy allows and the other does not."""
        found = []
        for kind in USES:
            if (listed := self.listed(kind)) is not None:
                found += [f'the {kind} "{name}"' for name in listed if not other._covers(kind, name)]
            elif other.listed(kind) is not None:
                found.append(f"any {kind}")
        return found

    def _covers(self, kind: Use, entry: str) -> bool:
        listed = self.listed(kind)
        if kind == "host" and listed and entry.startswith("*."):
            return any(wider.startswith("*.") and entry.endswith(wider[1:]) for wider in listed)
        return self.allows(kind, entry)


ANYTHING = Policy()


def in_order(capabilities: Iterable[Capability]) -> list[Capability]:
    return sorted(set(capabilities), key=CAPABILITIES.index)
