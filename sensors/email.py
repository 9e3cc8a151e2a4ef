"""The email trigger, which polls an IMAP folder and delivers each new email together with its cursor.

The IMAP client and the parser are imported by the first poll, because validation needs neither.
"""

import hashlib
import logging
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import Field

from agent_nodes.connection_contract import Connection
from agent_nodes.errors import StepError
from agent_nodes.fields import ConnectionName
from agent_nodes.files import File
from agent_nodes.trigger_contract import Arrival, Feed, TriggerConfig, TriggerKind
from agent_nodes.values import check_value
from resources.channels.mail_account import Access, with_access
from resources.concurrency import off_loop

if TYPE_CHECKING:
    from resources.channels.imap import Folder, FolderCursor
    from resources.channels.mail_parser import Attachment, Mail

logger = logging.getLogger(__name__)

GIVE_UP_AT_PENALTY = 120
"""Each failed download of an email adds a penalty. At this total, the email becomes a failed run."""
# Yahoo reports some emails as "temporarily" unavailable forever, so even a busy server must not block the
# later ones for good. Failing polls are 30 seconds apart, so it gets an hour. Other errors get three tries.
PENALTY_WHEN_BUSY, PENALTY_OTHERWISE = 1, GIVE_UP_AT_PENALTY // 3

FROM_BEFORE = "It is from before the trigger was switched on, or before the folder was renumbered."


class EmailTrigger(TriggerKind):
    """Start a run for each email that arrives in a folder."""

    name = "email"

    class Config(TriggerConfig):
        connection: ConnectionName = Field(description="A connection of kind `mailbox`.")
        folder: str = Field("INBOX", min_length=1, description="The folder to watch.")
        poll_seconds: float = Field(30, ge=0.1, description="How long to wait between checks for new email.")
        include_existing: bool = Field(
            False, description="Also start runs for the email that is already there."
        )
        include_automatic: bool = Field(
            False, description="Also start runs for out-of-office replies and bounces."
        )

    def __init__(self) -> None:
        self._penalties = Counter[tuple[int, int]]()

    @classmethod
    def identity(cls, config: Config) -> str:
        return f"{config.connection}/{config.folder}"

    async def poll(self, feed: Feed) -> float:
        await _collect_mail(feed, self._penalties)
        return float(feed.config.poll_seconds)


async def _collect_mail(feed: Feed, penalties: Counter[tuple[int, int]]) -> None:
    """Each poll signs in again, so there is no idle connection that could go stale."""
    from resources.channels.imap import FolderCursor, open_folder

    config, connection = feed.config, feed.connection
    since = None if config.include_existing else feed.since

    async def collect(access: Access) -> None:
        source = f"{access.username}@{access.host}/{config.folder}"
        async with open_folder(access, config.folder) as folder:
            place = await FolderCursor.find(folder, feed.cursor, source, since, feed.now())
            await feed.deliver([], place.model_dump())
            await _Poll(feed, connection, folder, place, penalties).deliver_new()

    try:
        await with_access(connection, "imap", collect)
    except StepError as error:
        if error.code == "sign_in_refused":
            # Providers lock an account after several wrong passwords in quick succession.
            error.retry_after_seconds = config.poll_seconds
        raise


@dataclass
class _Poll:
    """One pass over an open folder. `place` is its cursor, and `penalties` is by UIDVALIDITY and UID."""

    feed: Feed
    connection: Connection
    folder: "Folder"
    place: "FolderCursor"
    penalties: Counter[tuple[int, int]]

    async def deliver_new(self) -> None:
        batch: list[Arrival] = []
        for uid in await self.folder.uids_after(self.place.uid):
            arrival = await self._arrival(uid)
            self.place.uid = uid
            if arrival:
                batch.append(arrival)
            # A skipped email is not worth a commit of its own, so it is stored with the next one.
            if arrival and not arrival.skip_reason:
                await self.feed.deliver(batch, self.place.model_dump())
                batch = []
        await self.feed.deliver(batch, self.place.model_dump())

    async def _arrival(self, uid: int) -> Arrival | None:
        from resources.channels.imap import SERVER_BUSY

        # A server that cannot read one mail may hang up, which at first looks like any lost connection.
        where = (self.folder.validity, uid)
        if self.penalties[where] >= GIVE_UP_AT_PENALTY:
            problem = f"The server repeatedly failed to send the mail with UID {uid}."
            return Arrival(f"{self.folder.validity}:{uid}", {"uid": uid}, problem=problem)
        now, limits = self.feed.now(), self.connection.limits
        try:
            stored = await self.folder.describe(uid)
            if stored is None:
                return None
            if self.place.was_there(uid, stored.received_at, now):
                return Arrival(None, None, summary=f"Mail {uid}", skip_reason=FROM_BEFORE)
            is_too_large = stored.size > limits.max_file_bytes
            content = await self.folder.download(uid, only_header=is_too_large)
        except StepError as error:
            self.penalties[where] += PENALTY_WHEN_BUSY if error.code == SERVER_BUSY else PENALTY_OTHERWISE
            raise
        if content is None:
            return None
        self.place.latest_at = max(self.place.latest_at, min(stored.received_at, int(now)))
        too_large = limits.exceeded("max_file_bytes", f"The mail is {stored.size:,} bytes")
        return await self._read(uid, content, too_large.message if is_too_large else None)

    async def _read(self, uid: int, content: bytes, problem: str | None) -> Arrival | None:
        from resources.channels.mail_parser import read_mail

        # The id is a hash, because a server may change a UID, and senders repeat or omit the Message-ID.
        id = hashlib.sha256(content).hexdigest()
        try:
            mail = await off_loop(read_mail, content)
            check_value([mail.fields, [each.name for each in mail.attachments]], "It", self.connection.limits)
        except Exception as error:
            # Anyone can write to a mailbox, and a malformed email can make the parsers raise anything.
            return Arrival(id, {"uid": uid}, problem=f"The mail with UID {uid} cannot be read: {error}")
        # An email that `when` rejects may be meant for someone else, so the summary omits its subject.
        summary = f"Mail {uid} from {mail.fields['from'] or 'an unknown sender'}"
        if reason := self._skip_reason(mail):
            logger.info("Skipped the mail with UID %s in %s. %s", uid, self.place.source, reason)
            subject = f": {mail.fields['subject']}" if mail.automatic else ""
            return Arrival(id, None, summary=summary + subject, skip_reason=reason)
        try:
            files = [await self._store(each) for each in ([] if problem else mail.attachments)]
        except StepError as error:
            files, problem = [], error.message
        input = mail.fields | {"attachments": [file.model_dump() for file in files]}
        return Arrival(id, input, mail.reply, problem, summary=summary)

    async def _store(self, attachment: "Attachment") -> File:
        file = await self.connection.files.put(attachment.data, attachment.name, attachment.content_type)
        return file.model_copy(update={"charset": attachment.charset})

    def _skip_reason(self, mail: "Mail") -> str | None:
        is_from_here = mail.fields["from"].lower() == self.connection.config.sender.addr_spec.lower()
        if mail.is_from_dagwright and is_from_here:
            return "Dagwright sent it from this mailbox."
        if mail.automatic and not self.feed.config.include_automatic:
            return f'{mail.automatic} To run such mail, set "include_automatic".'
        return FROM_BEFORE if self.place.was_put_back(mail.written_at, self.feed.now()) else None
