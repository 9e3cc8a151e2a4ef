"""The origins to which each secret may be sent: listing, approving and revoking them.

An origin is approved by hand, with a marketplace copy, or by storing a definition that fixes it. The last is
called vouching, and needs the capability `secrets`. Otherwise the origin is recorded as awaiting approval.
The engine enforces the lists on each call.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from cryptography.fernet import Fernet
from pydantic import BaseModel, Field

from agent_nodes.api_types import Problem
from agent_nodes.errors import DagwrightError, NotFoundError
from agent_nodes.reach import Approvers
from agent_nodes.tool_contract import ToolConfig
from agent_nodes.values import Json
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.calls.secret_origins import OriginLists, approvers
from agent_runtime.services.marketplace.policy import is_approved_at_install, is_shut_down
from definitions.reader import Source
from definitions.secret_origins import SecretUse, destination, secret_uses, uses_of_tool
from definitions.workflow import Workflow
from resources.access import Key
from resources.store import credentials, locks
from resources.store.credentials import EVERY_WORKFLOW, Binding, bindings_of, secret_names
from resources.store.database import Connection
from resources.store.marketplace import CopyRecord, copies_in_organisation, named_copy
from resources.store.organisations import audit, read_rights


class SecretOrigin(BaseModel):
    secret: str
    to: str = Field(description="An origin, a host, `connection:NAME`, or a URL that names secrets.")
    status: Literal["approved", "awaiting"]
    only_for: str | None = Field(description="If set, it applies only to this marketplace copy.")
    workflows: list[str] = Field(description="Those that were last published or tried with it.")
    by: str | None = Field(description="Who approved it, or else who first asked for it.")
    since: datetime | None


def list_origins(app: AppContext, key: Key, secret: str | None = None) -> list[SecretOrigin]:
    """Return the origins of one secret, or of all that are set. Those that await approval come first."""
    with app.store.read() as db:
        wanted = {secret} if secret else set(secret_names(db, key.organisation_id))
        found = [each for each in _all_origins(app, db, key.organisation_id) if each.secret in wanted]
    return sorted(found, key=lambda each: (each.secret, each.status == "approved", each.to))


def approve_origin(app: AppContext, key: Key, secret: str, to: str, only_for: str | None = None) -> str:
    """Approve an origin by hand, and return it in its normal form."""

    def approve(db: Connection) -> str:
        now = app.clock()
        binding = _parse_binding(db, key, secret, to, only_for, now)
        known = secret_names(db, key.organisation_id)
        is_asked_for = only_for or credentials.read_requests(db, key.organisation_id, secret=secret)
        if secret not in known and not is_asked_for:
            raise NotFoundError("secret", secret, known)
        add_origins(db, key, [binding], now, **({"copy": only_for} if only_for else {}))
        return binding.destination

    return app.store.write(approve, locks.catalog(key.organisation_id))


def remove_origin(app: AppContext, key: Key, secret: str, to: str, only_for: str | None = None) -> str:
    """Revoke an approval, or reject an origin that awaits one. Return it in its normal form."""

    def remove(db: Connection) -> str:
        now, owner = app.clock(), key.organisation_id
        binding = _parse_binding(db, key, secret, to, only_for, now)
        removed = credentials.delete_approvals(db, owner, **binding._asdict())
        if not only_for:
            removed += credentials.delete_requests(db, owner, secret=secret, destination=binding.destination)
        if not removed:
            known = credentials.approved_destinations(db, owner, secret, binding.copy_id)
            raise NotFoundError(f'approval of the secret "{secret}" for', binding.destination, known)
        details = {"copy": only_for} if only_for else {}
        audit(db, key, "secret.revoke", secret, now, to=binding.destination, **details)
        return binding.destination

    return app.store.write(remove, locks.catalog(key.organisation_id))


def may_approve(db: Connection, key_id: int, now: float) -> bool:
    return "secrets" in read_rights(db, key_id, now).capabilities


def add_origins(db: Connection, key: Key, bindings: Iterable[Binding], now: float, **cause: str) -> None:
    """Approve the origins. The caller must have checked `may_approve`. `cause` goes into the audit log."""
    for binding in sorted(set(bindings)):
        if credentials.add_approval(db, key.organisation_id, binding, key.name, now):
            audit(db, key, "secret.approve", binding.secret, now, to=binding.destination, **cause)


def awaited_by_copy(db: Connection, cipher: Fernet, copy: CopyRecord) -> list[Binding]:
    lists = OriginLists(db, cipher, copy.organisation_id, copy.id)
    return [each for each in bindings_of(copy) if not lists.allows(each.secret, each.destination)]


def _all_origins(app: AppContext, db: Connection, organisation_id: int) -> Iterator[SecretOrigin]:
    own_copies = copies_in_organisation(db, organisation_id, app.clock())
    copy_names = {copy.id: copy.name for copy in own_copies}
    requests = defaultdict(list)
    for request in credentials.read_requests(db, organisation_id):
        requests[Binding(request.secret, request.destination)].append(request)

    def document(binding: Binding, status: str, by: str | None, since: float | None) -> SecretOrigin:
        workflows = sorted(request.workflow for request in requests.get(binding, ()))
        return SecretOrigin.model_validate(
            {"secret": binding.secret, "to": binding.destination, "status": status, "workflows": workflows}
            | {"only_for": copy_names.get(binding.copy_id), "by": by, "since": since}
        )

    for binding, row in credentials.read_approvals(db, organisation_id).items():
        yield document(binding, "approved", row.approved_by, row.approved_at)
    lists = OriginLists(db, app.cipher, organisation_id)
    for binding, (first, *_) in requests.items():
        if not lists.allows(binding.secret, binding.destination):
            yield document(binding, "awaiting", first.requested_by, first.requested_at)
    for copy in (each for each in own_copies if not is_shut_down(each)):
        for binding in awaited_by_copy(db, app.cipher, copy):
            yield document(binding, "awaiting", None, None)


def _parse_binding(
    db: Connection, key: Key, secret: str, to: str, only_for: str | None, now: float
) -> Binding:
    read_rights(db, key.id, now).require("secrets")
    copy_id = named_copy(db, key.organisation_id, only_for, now).id if only_for else EVERY_WORKFLOW
    try:
        # "*" is allowed for one copy only. For every workflow, it would make the list meaningless.
        return Binding(secret, to if only_for and to == "*" else destination(to), copy_id)
    except ValueError as error:
        raise DagwrightError("invalid_input", str(error)) from None


@dataclass(frozen=True)
class WantedOrigins:
    """Where a definition sends its secrets, and which of those origins were approved when it was checked."""

    uses: tuple[SecretUse, ...] = ()
    vouched: tuple[SecretUse, ...] = ()
    """The uses that the publisher approves by storing the definition."""
    unlisted: tuple[SecretUse, ...] = ()
    """The uses that were not yet approved."""
    approvers: Approvers = field(default_factory=Approvers)
    source: Source | None = None
    """For the line numbers of warnings."""

    @property
    def awaiting(self) -> list[SecretUse]:
        return [use for use in self.unlisted if use not in self.vouched]

    @property
    def newly_approved(self) -> list[SecretUse]:
        return [use for use in self.unlisted if use in self.vouched]

    def explain(self, use: SecretUse) -> str:
        if use.to is not None:
            return f'Tool "{use.tool}" awaits approval. {self.approvers.approval_needed(use.secret, use.to)}'
        return (
            f'Tool "{use.tool}" holds the secret "{use.secret}", which has no approved origin, and the '
            f"definition does not fix where the tool calls. Write its host into the definition, or ask "
            f"{self.approvers.names} to approve one on the Secrets page."
        )

    @property
    def warnings(self) -> list[Problem]:
        return [self._warning("unapproved_origin", self.explain(use), use) for use in self.awaiting]

    @property
    def notices(self) -> list[Problem]:
        """Warn of the origins that publishing would approve, since someone else may have written the text."""
        message = 'Publishing, running or trying this lets every workflow send the secret "{}" to {}.'
        return [
            self._warning("approves_origin", message.format(use.secret, use.to), use)
            for use in self.newly_approved
        ]

    def _warning(self, code: str, message: str, use: SecretUse) -> Problem:
        path = _path_of_tool(self.source.document if self.source else {}, use.tool)
        line = self.source.line((*path, "url")) if self.source else None
        return Problem(code=code, message=message, field=".".join(path), line=line, severity="warning")


def _path_of_tool(document: Json, name: str) -> tuple[str, ...]:
    """Return where the file defines the tool, which may be in a private child. The file may be invalid."""
    with suppress(AttributeError, TypeError):
        if name not in document.get("tools", ()):
            for child, written in document.get("workflows", {}).items():
                if name in written.get("tools", ()):
                    return "workflows", child, "tools", name
    return "tools", name


def wanted_origins(
    app: AppContext,
    key: Key,
    workflow: Workflow,
    source: Source | None = None,
    *,
    vouches: bool,
    from_library: Collection[str] = (),
) -> WantedOrigins:
    """Compare the definition's origins with the approved ones.

    `vouches` means that the key submitted the definition itself. `from_library` names its library tools.
    """
    uses = [] if is_approved_at_install(workflow) else secret_uses(workflow)
    return origins_of_uses(app, key, uses, source, vouches=vouches, from_library=from_library)


def origins_of_uses(
    app: AppContext,
    key: Key,
    uses: Collection[SecretUse],
    source: Source | None,
    *,
    vouches: bool,
    from_library: Collection[str],
) -> WantedOrigins:
    if not uses:
        return WantedOrigins()
    now, owner = app.clock(), key.organisation_id
    with app.store.read() as db:

        def is_vouched(use: SecretUse) -> bool:
            # A library tool is not in the text that the publisher reads, and any builder can replace it.
            writer = (
                credentials.last_writer_of_tool(db, owner, use.tool) if use.tool in from_library else None
            )
            return use.to is not None and (writer is None or may_approve(db, writer, now))

        vouched = tuple(filter(is_vouched, uses)) if vouches and may_approve(db, key.id, now) else ()
        lists = OriginLists(db, app.cipher, owner)

        def is_listed(use: SecretUse) -> bool:
            if use.to is not None:
                return lists.allows(use.secret, use.to)
            return bool(lists.destinations(use.secret)) or any(each.secret == use.secret for each in vouched)

        unlisted = tuple(use for use in uses if not is_listed(use))
        return WantedOrigins(tuple(uses), vouched, unlisted, approvers(db, owner, now), source)


def record_origins(
    db: Connection, key: Key, workflow: str, wanted: WantedOrigins, now: float, *, publish: bool
) -> None:
    """Record the origins that a new version asks for, and approve those that its publisher vouches for."""
    if publish:
        credentials.delete_requests(db, key.organisation_id, workflow=workflow)
    credentials.add_requests(db, key.organisation_id, workflow, _bindings(wanted.uses), key.name, now)
    if wanted.vouched and may_approve(db, key.id, now):
        add_origins(db, key, _bindings(wanted.vouched), now, workflow=workflow)


def approve_library_tool(db: Connection, key: Key, name: str, config: ToolConfig, now: float) -> None:
    """Approve the origins of a tool that an admin puts into the library, so that builders can use it."""
    if may_approve(db, key.id, now):
        add_origins(db, key, _bindings(uses_of_tool(name, config, {})), now, tool=name)


def missing_approvals(app: AppContext, key: Key, workflow: Workflow, *, vouches: bool) -> dict[str, str]:
    """Return a message for each missing approval, by a name such as "token to https://api.example.com"."""
    wanted = wanted_origins(app, key, workflow, vouches=vouches)
    return {f"{use.secret} to {use.to or 'any origin'}": wanted.explain(use) for use in wanted.awaiting}


def _bindings(uses: Collection[SecretUse]) -> list[Binding]:
    return [Binding(use.secret, use.to) for use in uses if use.to is not None]
