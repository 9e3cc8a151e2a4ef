"""Reads one folder over IMAP, and tracks which of its mails are new.

`open_folder` opens the folder read-only, so Dagwright never marks a mail as seen. Progress is kept in a
cursor instead, which normally is just the last UID. A server may renumber a folder, for example in a
migration, and then changes its UIDVALIDITY. The cursor then falls back on the time at which each mail was
received, so that old mail does not start runs again.
"""

import imaplib
import re
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import mktime_tz, parsedate_tz
from typing import Self, TypeVar

from imap_tools import AND, BaseMailBox
from imap_tools.errors import MailboxFetchError, MailboxFolderSelectError, UnexpectedCommandStatusError
from imap_tools.utils import check_command_status
from pydantic import BaseModel

from agent_nodes.errors import StepError, did_you_mean
from agent_nodes.values import Json
from resources.channels.mail_account import Access
from resources.concurrency import off_loop

T = TypeVar("T")

SIZE = re.compile(rb"RFC822\.SIZE (\d+)")
RECEIVED = re.compile(rb'INTERNALDATE "([^"]*)"')
BUSY = re.compile(r"\[(UNAVAILABLE|INUSE|OVERQUOTA|TEMPFAIL)]|throttled|Server Unavailable", re.IGNORECASE)
"""How servers report a temporary failure: RFC 5530's codes, and the wording of Yahoo, Gmail and Exchange."""
BACKOFF = re.compile(r"Suggested Backoff Time: (\d{1,7}) milliseconds")
SERVER_BUSY = "server_busy"
MAX_FOLDERS_SHOWN = 30

REFILL_SECONDS = 86_400
"""For this long after a folder was renumbered, a migration may still be copying old mail into it."""
MAX_DELIVERY_SECONDS = 5 * 86_400
"""The longest that a mail can be in transit. Under RFC 5321, a sender gives up after four or five days."""


@dataclass(frozen=True)
class Metadata:
    """What the server reports about a mail without sending its content."""

    received_at: float
    size: int


class Folder:
    """An open folder. Its async methods run imaplib's blocking calls on a thread, and raise `StepError`."""

    def __init__(self, access: Access, box: BaseMailBox) -> None:
        self._access = access
        self._box = box
        self.count = 0
        self.validity = 0
        """The folder's UIDVALIDITY. When it changes, earlier UIDs mean nothing."""

    async def last_uid(self) -> int:
        return max(await self._search("UID *"), default=0)

    async def uids_after(self, uid: int) -> list[int]:
        # "n:*" includes the last mail even if its UID is below n.
        return [found for found in await self._search(f"UID {uid + 1}:*") if found > uid]

    async def uids_since(self, instant: float) -> list[int]:
        """Return the UIDs of mail received since the instant, and of some that is a little older.

        IMAP searches by date only, in a time zone of the server's choice.
        """
        day = datetime.fromtimestamp(instant, UTC).date() - timedelta(days=1)
        return await self._search(str(AND(date_gte=day)))

    async def describe(self, uid: int) -> Metadata | None:
        """Return None if the mail has been removed."""
        lines = await _call(self._access, self._fetch, uid, "(INTERNALDATE RFC822.SIZE)")
        response = b" ".join(line for line in lines if isinstance(line, bytes))
        received, size = RECEIVED.search(response), SIZE.search(response)
        if not (received or size):
            return None
        # imaplib's parser rejects a one-digit day. A mail with no readable date counts as new.
        date = parsedate_tz(received[1].decode(errors="replace")) if received else None
        return Metadata(mktime_tz(date) if date else time.time(), int(size[1]) if size else 0)

    async def download(self, uid: int, *, only_header: bool) -> bytes | None:
        """Return None if the mail has been removed."""
        lines = await _call(self._access, self._fetch, uid, f"(BODY.PEEK[{'HEADER' if only_header else ''}])")
        return next((line[1] for line in lines if isinstance(line, tuple)), None)

    def enter(self, name: str) -> None:
        """Sign in and select the folder. This blocks."""
        _sign_in(self._access, self._box)
        if "ID" in self._box.client.capabilities:
            # NetEase (163.com, 126.com) opens no folder for a program that has not identified itself.
            with suppress(imaplib.IMAP4.error):
                self._box.client.xatom("ID", '("name" "Dagwright")')
        try:
            self.count = int(self._box.folder.set(name, readonly=True)[1][-1])
        except MailboxFolderSelectError as error:
            message = f'The {self._access.server} cannot open the folder "{name}": {_server_message(error)}'
            raise _busy_error(message) or StepError(
                "missing_folder", message + self._suggest_folders(name)
            ) from None
        self.validity = int(self._box.client.response("UIDVALIDITY")[1][-1])

    def _suggest_folders(self, name: str) -> str:
        """Return a hint. Mail programs hide prefixes such as "INBOX." or "[Gmail]/", and translate names."""
        names = [folder.name for folder in self._box.folder.list()]
        return did_you_mean(name, names) or f" It has: {', '.join(sorted(names)[:MAX_FOLDERS_SHOWN])}."

    async def _search(self, criteria: str) -> list[int]:
        # Some servers refuse "*" in an empty folder.
        found = await _call(self._access, self._box.uids, criteria, None) if self.count else []
        return sorted(map(int, found))

    def _fetch(self, uid: int, parts: str) -> list[bytes | tuple[bytes, bytes] | None]:
        reply = self._box.client.uid("FETCH", str(uid), parts)
        check_command_status(reply, MailboxFetchError)
        return reply[1]


@asynccontextmanager
async def open_folder(access: Access, name: str) -> AsyncIterator[Folder]:
    box = await _call(access, _MailBox, access)
    try:
        folder = Folder(access, box)
        await _call(access, folder.enter, name)
        yield folder
        with suppress(StepError):
            await _call(access, box.client.logout)
    finally:
        # Shut the socket down first. That wakes a thread that is still reading, whose lock `shutdown` needs.
        with suppress(OSError):
            box.client.sock.shutdown(socket.SHUT_RDWR)
        with suppress(OSError):
            box.client.shutdown()


class _Client(imaplib.IMAP4):
    """An IMAP client that connects only to an address that the reach allows."""

    def __init__(self, access: Access) -> None:
        self._access = access
        super().__init__(access.host, access.port)

    def _create_socket(self, timeout: float | None) -> socket.socket:
        tls = self._access.tls() if self._access.security == "tls" else None
        plain = self._access.connect()
        return tls.wrap_socket(plain, server_hostname=self.host) if tls else plain


class _MailBox(BaseMailBox):
    def __init__(self, access: Access) -> None:
        self._access = access
        super().__init__()

    def _get_mailbox_client(self) -> imaplib.IMAP4:
        client = _Client(self._access)
        if self._access.security == "starttls":
            client.starttls(self._access.tls())
        return client


def _sign_in(access: Access, box: BaseMailBox) -> None:
    password = access.password or ""
    # LOGIN is what every server has, but it carries only printable ASCII.
    credentials = access.username + password
    with_password = box.login if credentials.isascii() and credentials.isprintable() else box.login_utf8
    try:
        if access.token:
            box.xoauth2(access.username, access.token, initial_folder=None)
        else:
            with_password(access.username, password, initial_folder=None)
    except imaplib.IMAP4.abort:
        raise
    except (imaplib.IMAP4.error, UnexpectedCommandStatusError) as error:
        raise access.refused_sign_in(_server_message(error)) from None


async def _call(access: Access, call: Callable[..., T], *arguments: object) -> T:
    try:
        return await off_loop(call, *arguments)
    except (OSError, imaplib.IMAP4.abort) as error:
        lost = access.unreachable(error)
        raise _busy_error(lost.message) or lost from None
    except (imaplib.IMAP4.error, UnexpectedCommandStatusError) as error:
        message = f"The {access.server} refused: {_server_message(error)}"
        raise _busy_error(message) or StepError("mail_refused", message) from None


def _busy_error(message: str) -> StepError | None:
    if not BUSY.search(message):
        return None
    backoff = BACKOFF.search(message)
    seconds = int(backoff[1]) / 1_000 if backoff else None
    return StepError(SERVER_BUSY, message, retryable=True, retry_after_seconds=seconds)


def _server_message(error: Exception) -> str:
    if isinstance(error, UnexpectedCommandStatusError):
        return str(error.command_result[1][-1].decode(errors="replace"))
    return str(error)


class FolderCursor(BaseModel):
    """An email trigger's cursor: how far it has read in a folder. Its fields are stored by name."""

    source: str
    since: float | None
    """When the trigger was switched on, or None if it also reads the mail that was already there."""
    validity: int
    uid: int
    """The UID of the last mail that was handled."""
    first_look_uid: int
    """The highest UID when this cursor was made. A higher one arrived later, whatever the clocks say."""
    old_before: float
    """Mail that was received before this instant starts no run."""
    latest_at: float
    """When the newest mail so far was received."""
    refilling_until: float
    """After a renumbering, old mail may reappear with new UIDs until this instant."""

    @classmethod
    async def find(cls, folder: Folder, cursor: Json, source: str, since: float | None, now: float) -> Self:
        """Continue from the stored cursor. If its UID does not apply to this folder, go by received times."""
        earlier = cls.model_validate(cursor) if cursor else None
        is_renumbered = earlier is not None and (earlier.source, earlier.validity) != (
            source,
            folder.validity,
        )
        if earlier and earlier.since == since and not is_renumbered:
            return earlier
        last_uid, uid, old_before = await folder.last_uid(), 0, 0.0
        if since is not None:
            # IMAP times are whole seconds. A mail from the same second counts as new, and is
            # deduplicated by its id if it has already started a run.
            switched_on_at = 0 if earlier and earlier.since == since else int(since)
            old_before = max(switched_on_at, earlier.latest_at if earlier else 0)
            uid = min([*await folder.uids_since(old_before), last_uid + 1]) - 1
            # A time in the future comes from a clock that was ahead, and would make new mail count as old.
            old_before = min(old_before, int(now))
        return cls(
            source=source,
            since=since,
            validity=folder.validity,
            uid=uid,
            first_look_uid=last_uid,
            old_before=old_before,
            latest_at=old_before,
            refilling_until=now + REFILL_SECONDS if is_renumbered else 0,
        )

    def was_there(self, uid: int, received_at: float, now: float) -> bool:
        """Say whether the mail is from before the trigger's start, judging by when it was received."""
        return received_at < self.old_before and (uid <= self.first_look_uid or now < self.refilling_until)

    def was_put_back(self, written_at: float | None, now: float) -> bool:
        """Say whether a migration restored this mail as just received. Only its Date header shows that."""
        is_old = written_at is not None and written_at < self.old_before - MAX_DELIVERY_SECONDS
        return is_old and now < self.refilling_until
