"""The program that converts files for a `Converter`. The server starts it, and never imports it.

Each request is a line of JSON, then a line with the file's bytes in Base64 or the value as JSON. Each reply
is a line with `notes` or an `error`, then a line with the result.
"""

import gc
import json
import resource
import sys
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from agent_nodes.errors import StepError
from agent_nodes.files import File, Reading
from agent_nodes.limits import Limits
from agent_nodes.values import Json, check_shape
from resources.formats.detection import explaining_failure
from resources.formats.documents import read_form_values, read_pages
from resources.formats.tables import read_rows
from resources.formats.writing import encode_file


def _perform(request: dict[str, Any], body: bytes, limits: Limits, note: Callable[[str], None]) -> bytes:
    if request["do"] == "write":
        data, content_type = encode_file(request["name"], json.loads(body), request["columns"])
        if len(data) > limits.max_file_bytes:
            raise limits.exceeded("max_file_bytes", f"The file is {len(data):,} bytes")
        return json.dumps([b64encode(data).decode(), content_type]).encode()
    file, data = File.model_validate(request["file"]), b64decode(body)
    result: Json
    with explaining_failure(file):
        if request["do"] == "rows":
            result = read_rows(file, data, Reading.model_validate(request["reading"]), limits, note)
        elif request["do"] == "pages":
            result = [page.model_dump() for page in read_pages(file, data, limits, request["encoding"])]
        else:
            result = read_form_values(data)
        line = json.dumps(result, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
    what = f'What was read from "{file.name:.200}"'
    if len(line) > limits.max_value_bytes:
        raise limits.exceeded("max_value_bytes", f"{what} is {len(line):,} bytes")
    check_shape(result, what, limits)
    return line


def _answer(request: dict[str, Any], body: bytes) -> tuple[Json, bytes]:
    limits, notes = Limits.model_validate(request["limits"]), list[str]()
    # macOS does not enforce this limit, and refuses some values.
    with suppress(ValueError, OSError):
        _, hard = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (limits.max_conversion_memory_bytes, hard))
    try:
        return {"notes": notes}, _perform(request, body, limits, notes.append)
    except StepError as error:
        return {"error": error.to_json()}, b"null"


def main() -> None:
    # At the default of 700, the collector goes through a large sheet's rows again and again as they are read.
    gc.set_threshold(100_000)
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    for line in requests:
        head, result = _answer(json.loads(line), requests.readline())
        replies.writelines([json.dumps(head).encode(), b"\n", result, b"\n"])
        replies.flush()


if __name__ == "__main__":
    main()
