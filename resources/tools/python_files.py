"""How a Python tool reads and makes files. Its process has no store, so it asks the server for the bytes."""

from base64 import b64decode, b64encode
from collections.abc import Callable

from agent_nodes.errors import StepError
from agent_nodes.files import File, Files, Reading, join_pages, one_file
from agent_nodes.limits import Limits
from agent_nodes.values import Json


class ToolFiles:
    """The files of the run's organisation. A Python tool gets it by declaring a parameter of this type.

        def count(sheet: File, files: ToolFiles) -> File:
            return files.write("count.txt", len(files.read_rows(sheet)))

    A file can be given as a `File`, or as the plain object that a run passes around. The methods raise
    `StepError`, as the `read_file` and `write_file` nodes do. It works only until the function returns.
    """

    def __init__(self, ask_server: Callable[[Json], Json], limits: Limits) -> None:
        self._ask_server = ask_server
        self._limits = limits

    def read(self, file: File | Json) -> bytes:
        return b64decode(self._ask({"read": _as_file(file).model_dump()}))

    def read_rows(self, file: File | Json, **options: Json) -> list[dict[str, Json]]:
        """Return a table's rows. The options are those of the `read_file` node, such as `sheet`."""
        from resources.formats.detection import explaining_failure
        from resources.formats.tables import read_rows

        reading, data = Reading.model_validate({"as": "rows", **options}), self.read(file)
        with explaining_failure(file := _as_file(file)):
            return read_rows(file, data, reading, self._limits, print)

    def read_text(self, file: File | Json) -> str:
        from resources.formats.detection import explaining_failure
        from resources.formats.documents import read_pages

        data = self.read(file)
        with explaining_failure(file := _as_file(file)):
            return join_pages(read_pages(file, data, self._limits))

    def write(self, name: str, value: bytes | Json, columns: list[str] | None = None) -> File:
        """Store bytes as they are, or any other value in the format that the name's extension says."""
        from pydantic_core import to_jsonable_python

        from resources.formats.writing import encode_file

        if isinstance(value, bytes | bytearray):
            data, content_type = bytes(value), ""
        else:
            data, content_type = encode_file(name, to_jsonable_python(value), columns)
        if len(data) > self._limits.max_file_bytes:
            raise self._limits.exceeded("max_file_bytes", f"The file is {len(data):,} bytes")
        return File(
            **self._ask({"write": b64encode(data).decode(), "name": name, "content_type": content_type})
        )

    def _ask(self, request: Json) -> Json:
        reply = self._ask_server(request)
        if "error" in reply:
            raise StepError.from_json(reply["error"])
        return reply["result"]


async def answer_file_request(request: Json, files: Files) -> Json:
    """The server's side of a request from `ToolFiles`."""
    try:
        if "read" in request:
            return {"result": b64encode(await files.read(File(**request["read"]))).decode()}
        file = await files.put(b64decode(request["write"]), request["name"], request["content_type"])
    except StepError as error:
        return {"error": error.to_json()}
    return {"result": file.model_dump()}


def _as_file(file: File | Json) -> File:
    return file if isinstance(file, File) else one_file(file)
