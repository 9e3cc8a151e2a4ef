"""One look at an email trigger's folder: each new mail is delivered together with the cursor behind it."""

import hashlib
import logging
from collections import Counter
from dataclasses import dataclass

from agent_nodes.connection_contract import Connection
from agent_nodes.errors import StepError
from agent_nodes.files import File
from agent_nodes.trigger_contract import Arrival, Feed
from agent_nodes.values import check_value
from resources.channels.imap import SERVER_BUSY, Folder, Place, open_folder
from resources.channels.mail_account import Access, off_loop, with_access
from resources.channels.mail_parser import Attachment, Mail, read_mail

logger = logging.getLogger(__name__)

PATIENCE = 120
"""A mail is given up when its failed downloads add up to this. Looks then are 30 seconds apart."""
# Yahoo calls some mails unavailable for ever, so even a busy server must not hold the later ones up for good.
WEIGHT_WHEN_BUSY, WEIGHT_OTHERWISE = 1, PATIENCE // 3

FROM_BEFORE = "It is from before the trigger was switched on, or before the folder was renumbered."


async def collect_mail(feed: Feed, failed_downloads: Counter[tuple[int, int]]) -> None:
    """Signs in anew each time, so that there is no idle connection to go stale."""
    config, connection = feed.config, feed.connection
    since = None if config.include_existing else feed.since

    async def collect(access: Access) -> None:
        source = f"{access.username}@{access.host}/{config.folder}"
        async with open_folder(access, config.folder) as folder:
            place = await Place.find(folder, feed.cursor, source, since, feed.now())
            await feed.deliver([], place.model_dump())
            await _Round(feed, connection, folder, place, failed_downloads).deliver_new()

    try:
        await with_access(connection, "imap", collect)
    except StepError as error:
        if error.code == "sign_in_refused":
            # Providers lock an account after a quick row of wrong passwords.
            error.retry_after_seconds = config.poll_seconds
        raise


@dataclass
class _Round:
    feed: Feed
    connection: Connection
    folder: Folder
    place: Place
    failed_downloads: Counter[tuple[int, int]]

    async def deliver_new(self) -> None:
        batch: list[Arrival] = []
        for uid in await self.folder.uids_after(self.place.uid):
            arrival = await self._arrival(uid)
            self.place.uid = uid
            if arrival:
                batch.append(arrival)
            # A skip is not worth a commit of its own, and waits for the next.
            if arrival and not arrival.skip_reason:
                await self.feed.deliver(batch, self.place.model_dump())
                batch = []
        await self.feed.deliver(batch, self.place.model_dump())

    async def _arrival(self, uid: int) -> Arrival | None:
        # A server that cannot read one mail may hang up, which at first looks like any lost connection.
        where = (self.folder.validity, uid)
        if self.failed_downloads[where] >= PATIENCE:
            problem = f"The server failed again and again to send the mail with UID {uid}."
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
            self.failed_downloads[where] += (
                WEIGHT_WHEN_BUSY if error.code == SERVER_BUSY else WEIGHT_OTHERWISE
            )
            raise
        if content is None:
            return None
        self.place.latest_at = max(self.place.latest_at, min(stored.received_at, int(now)))
        too_large = limits.exceeded("max_file_bytes", f"The mail is {stored.size:,} bytes")
        return await self._read(uid, content, too_large.message if is_too_large else None)

    async def _read(self, uid: int, content: bytes, problem: str | None) -> Arrival | None:
        # Not the UID, which a server may change; nor the Message-ID, which senders repeat or leave out.
        id = hashlib.sha256(content).hexdigest()
        try:
            mail = await off_loop(read_mail, content)
            check_value([mail.fields, [each.name for each in mail.attachments]], "It", self.connection.limits)
        except Exception as error:
            # Anyone can write to a mailbox, and the parsers raise what they like.
            return Arrival(id, {"uid": uid}, problem=f"The mail with UID {uid} cannot be read: {error}")
        # What a filter turns away is none of the workflow's business, so its subject is not shown.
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

    async def _store(self, attachment: Attachment) -> File:
        file = await self.connection.files.put(attachment.data, attachment.name, attachment.content_type)
        return file.model_copy(update={"charset": attachment.charset})

    def _skip_reason(self, mail: Mail) -> str | None:
        is_from_here = mail.fields["from"].lower() == self.connection.config.sender.addr_spec.lower()
        if mail.is_from_dagwright and is_from_here:
            return "Dagwright sent it from this mailbox."
        if mail.automatic and not self.feed.config.include_automatic:
            return f'{mail.automatic} To run such mail, set "include_automatic".'
        return FROM_BEFORE if self.place.was_put_back(mail.written_at, self.feed.now()) else None
