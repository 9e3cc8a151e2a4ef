"""The contents of files, stored once per organisation under their SHA-256 hash."""

import asyncio
import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import Connection, select

from agent_nodes.errors import StepError
from agent_nodes.files import File, content_type_for
from agent_nodes.limits import Limits
from resources.store import locks
from resources.store.database import Store, upsert
from resources.store.tables.journal import file_ages, files


@dataclass(frozen=True)
class StoredFiles:
    """One organisation's files, as steps and connections use them."""

    store: Store
    organisation_id: int
    limits: Limits
    clock: Callable[[], float] = time.time

    async def put(self, data: bytes, name: str, content_type: str) -> File:
        if len(data) > self.limits.max_file_bytes:
            raise self.limits.exceeded("max_file_bytes", f"The file is {len(data):,} bytes")
        digest = hashlib.sha256(data).hexdigest()
        named = {"organisation_id": self.organisation_id, "digest": digest}

        def add(db: Connection) -> None:
            if db.scalar(select(files.c.digest).filter_by(**named)) is None:
                db.execute(files.insert(), named | {"data": data})
            upsert(db, file_ages, [named | {"stored_at": self.clock()}])

        await self.store.awrite(add, locks.file(self.organisation_id, digest))
        content_type = content_type_for(data, name, content_type)
        return File(file=digest, name=name, content_type=content_type, size=len(data))

    async def read(self, file: File) -> bytes:
        if (data := await asyncio.to_thread(self.find, file.file)) is None:
            raise StepError("missing_file", f'The file "{file.name}" is not stored here. Upload it first.')
        return data

    def find(self, digest: str) -> bytes | None:
        with self.store.read() as db:
            data: bytes | None = db.scalar(
                select(files.c.data).filter_by(organisation_id=self.organisation_id, digest=digest)
            )
        return data
