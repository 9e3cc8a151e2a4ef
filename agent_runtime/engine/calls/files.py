"""Reading and writing files as journaled calls. Neither has an effect, so both are safe to repeat."""

from collections.abc import Awaitable, Callable

from agent_nodes.files import File, Reading, join_pages, scanned_pages
from agent_nodes.values import Json
from agent_runtime.engine.replay import Replay
from resources.store.call_kinds import CallKind


async def read_file(replay: Replay, file: File, reading: Reading) -> Json:
    execution = replay.execution

    async def read() -> Json:
        converter = execution.shared.converter
        data = await execution.app.files(execution.run.organisation_id).read(file)
        if reading.as_ == "rows":
            replay.checked = await converter.read_rows(file, data, reading, execution.limits, replay.log)
            return replay.checked
        pages = await converter.read_pages(file, data, execution.limits, reading.encoding)
        if numbers := scanned_pages(pages):
            replay.log(f'"{file.name:.200}" has little or no text on page {numbers}, which may be a scan.')
        return join_pages(pages)

    request = {"file": file.model_dump(), **reading.model_dump(by_alias=True, exclude_defaults=True)}
    return await _perform(replay, "read_file", request, request, read)


async def write_file(replay: Replay, name: str, value: Json, columns: list[str] | None) -> File:
    execution = replay.execution

    async def write() -> Json:
        data, content_type = await execution.shared.converter.encode(name, value, columns, execution.limits)
        return (
            await execution.app.files(execution.run.organisation_id).put(data, name, content_type)
        ).model_dump()

    # The stored request leaves out the value, which is in the file.
    return File.model_validate(
        await _perform(replay, "write_file", [name, value, columns], {"name": name}, write)
    )


async def _perform(
    replay: Replay, name: str, arguments: Json, request: Json, work: Callable[[], Awaitable[Json]]
) -> Json:
    call, is_new = replay.next_call(CallKind.FILE, arguments, name=name)
    call.request = request
    return await replay.perform(
        call, is_new, work, idempotent=True, slots=replay.execution.shared.conversions
    )
