"""The program that runs one Python tool's function. The server starts it, and never imports it.

Run it as `python -m resources.tools.python_worker file.py:name`. Each line of input is a JSON request,
`{"do": "describe"}` or `{"do": "call", "arguments": ...}`. Each is answered by one line, with either
`result`, or `error`, `retryable`, `busy` and `retry_after_seconds`. Before that, a call may send lines of
`{"files": ...}` to read or store a file, each of which the server answers.

Every tool process pays for this module's imports, so keep them light.
"""

import asyncio
import importlib
import inspect
import json
import os
import signal
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import entry_points
from inspect import Parameter
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, BinaryIO

from pydantic import ConfigDict, Field, ValidationError, create_model
from pydantic_core import to_json

from agent_nodes.errors import StepError, did_you_mean
from agent_nodes.limits import Limits
from resources.tools.http_statuses import GATEWAY_FAILURES
from resources.tools.process import STOP_SIGNALS
from resources.tools.python_files import ToolFiles

MAX_PROBLEMS = 10

ENTRY_POINT_GROUP = "dagwright.functions"

UNKNOWN_OUTCOME_ERRORS = {
    *("TimeoutError", "ConnectionResetError", "ConnectionAbortedError", "BrokenPipeError"),
    *("TimeoutExpired", "IncompleteRead", "SMTPServerDisconnected"),  # The standard library's modules.
    *("RemoteProtocolError", "ReadTimeout", "ReadError"),  # httpx
    "ServerDisconnectedError",  # aiohttp
}
"""Exceptions after which the other side may have acted. By name, since the libraries may not be installed."""


class Signature:
    """A function's parameters as a Pydantic model, which gives its input schema and checks its input."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._name = name
        self._description = inspect.getdoc(function) or ""
        parameters = inspect.signature(function, eval_str=True).parameters.values()
        self._files_parameter = next((each.name for each in parameters if each.annotation is ToolFiles), None)
        # Fields are numbered, since a model cannot have one called `_id`, `schema` or `model_config`.
        self._parameters = {
            f"p{index}": parameter
            for index, parameter in enumerate(parameters)
            if parameter.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
            and parameter.name != self._files_parameter
        }
        takes_any = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters)
        fields: dict[str, Any] = {key: _field(parameter) for key, parameter in self._parameters.items()}
        config = ConfigDict(extra="allow" if takes_any else "forbid")
        self._model = create_model(name, __config__=config, **fields)

    def describe(self) -> dict[str, Any]:
        return {"description": self._description, "input_schema": self._model.model_json_schema()}

    def bind(self, arguments: dict[str, Any], files: ToolFiles) -> tuple[list[Any], dict[str, Any]]:
        """Return the positional and the named arguments, each turned into the type that it is declared as."""
        try:
            # As JSON, so that even a strict model takes text for a date and a list for a tuple.
            values = self._model.model_validate_json(json.dumps(arguments))
        except ValidationError as error:
            problems = " ".join(map(self._explain, error.errors()[:MAX_PROBLEMS]))
            raise StepError("invalid_input", f'The input does not fit "{self._name}". {problems}') from None
        positional, named = [], dict(values.model_extra or {})
        for key, parameter in self._parameters.items():
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                positional.append(getattr(values, key))
            else:
                named[parameter.name] = getattr(values, key)
        return positional, named | ({self._files_parameter: files} if self._files_parameter else {})

    def _explain(self, problem: Any) -> str:
        path = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
            known = [parameter.name for parameter in self._parameters.values()]
            return f'It has no argument "{path}".{did_you_mean(path, known)}'
        return f'"{path}": {problem["msg"]}.'


def _field(parameter: Parameter) -> tuple[Any, Any]:
    declared = Any if parameter.annotation is Parameter.empty else parameter.annotation
    default = ... if parameter.default is Parameter.empty else parameter.default
    return Annotated[declared, Field(alias=parameter.name)], default


@dataclass(frozen=True)
class LoadedFunction:
    function: Callable[..., Any]
    signature: Signature
    source: bytes | None


class Siblings:
    """Lets a tool's file import the modules and packages beside it, and notices when those are edited."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._ours = set(sys.modules)
        self._sources: dict[str, bytes | None] = {}
        # Last, or a file such as email.py would hide the standard library's module from other libraries.
        sys.path.append(str(folder))

    def note_imports(self) -> None:
        for name in sys.modules.keys() - self._ours - self._sources.keys():
            # Libraries can be under the folder too, in a virtual environment.
            prefix = str(self._folder / name.partition(".")[0])
            if _file_of(name).startswith((f"{prefix}.py", prefix + os.sep)):
                self._sources[name] = _source_of(name)

    def unload_if_edited(self) -> bool:
        """Unload all of them if any has changed, because the others may hold its old functions."""
        if all(_source_of(name) == source for name, source in self._sources.items()):
            return False
        for name in self._sources:
            # Python trusts its bytecode if the file's size and its time, in seconds, are unchanged.
            with suppress(AttributeError, KeyError, OSError):
                Path(sys.modules.pop(name).__cached__).unlink()
        self._sources.clear()
        return True


def _file_of(module: str) -> str:
    return str(inspect.getattr_static(sys.modules.get(module), "__file__", ""))


def _source_of(module: str) -> bytes | None:
    with suppress(OSError):
        return Path(_file_of(module)).read_bytes()
    return None


class Worker:
    """Answers requests for one function, and loads it again whenever its code has changed."""

    def __init__(self, target: str, ask_server: Callable[[Any], Any]) -> None:
        self._ask_server = ask_server
        file, _, self._name = target.rpartition(":")
        self._folder = Path.cwd()
        self._path = self._folder / file if file else None
        self._siblings = Siblings(self._path.parent) if self._path else None
        self._loaded: LoadedFunction | None = None
        self._was_signalled = False
        # One loop for every call, since a client made at the top of the file stays tied to its first.
        self._runner = asyncio.Runner()

    def answer(self, request: dict[str, Any]) -> bytes:
        try:
            return _encode({"result": self._perform(request)}, self._name)
        except StepError as error:
            flags = {name: getattr(error, name) for name in ("retryable", "busy", "retry_after_seconds")}
            return json.dumps({"error": error.to_json(), **flags}, default=str).encode()
        finally:
            if self._siblings:
                self._siblings.note_imports()

    def survive_stop_signals(self) -> None:
        """Keep running after SIGTERM or SIGINT, while the function's own children still stop as usual."""

        def note(*_: object) -> None:
            self._was_signalled = True

        for number in STOP_SIGNALS:
            signal.signal(number, note)
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def _perform(self, request: dict[str, Any]) -> Any:
        try:
            os.chdir(self._folder)
            loaded = self._load()
            if request["do"] == "describe":
                return loaded.signature.describe()
        except StepError:
            raise
        except BaseException as error:
            message = f'The function "{self._name}" could not be loaded. {self._explain(error)}'
            raise StepError("invalid_tool", message) from None
        try:
            files = ToolFiles(self._ask_server, Limits(**request["limits"]))
            positional, named = loaded.signature.bind(request["arguments"], files)
            result = loaded.function(*positional, **named)
            if inspect.isawaitable(result):
                result = self._runner.run(_wait_for(result))
            return list(result) if inspect.isgenerator(result) else result
        except StepError:
            raise
        except BaseException as error:
            raise StepError(
                "tool_error",
                self._explain(error),
                retryable=True,
                details={"type": type(error).__name__},
                # A stop signal has also killed any program that the function was running.
                outcome_unknown=self._was_signalled or _is_outcome_unknown(error),
            ) from None

    def _load(self) -> LoadedFunction:
        if self._path and not self._path.is_file():
            hint = did_you_mean(self._path.name, (path.name for path in self._path.parent.glob("*.py")))
            raise StepError("not_found", f'There is no file "{self._path}".{hint}')
        # The content is compared, as a quick edit can leave the file's time and size as they were.
        source = self._path.read_bytes() if self._path else None
        if self._siblings and self._siblings.unload_if_edited():
            self._loaded = None
        if self._loaded is None or self._loaded.source != source:
            importlib.invalidate_caches()
            function = (
                _from_file(self._path, source or b"", self._name) if self._path else _from_plugin(self._name)
            )
            self._loaded = LoadedFunction(function, Signature(function, self._name), source)
        return self._loaded

    def _explain(self, error: BaseException) -> str:
        """Name the exception and the user's line. The line comes first, as a long message gets cut."""
        code = getattr(inspect.unwrap(self._loaded.function), "__code__", None) if self._loaded else None
        file = str(self._path) if self._path else code and code.co_filename
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        where = f" at {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
        text = f"{type(error).__name__}{where}: {error}".removesuffix(": ")
        return text.encode(errors="replace").decode()


def _is_outcome_unknown(error: BaseException) -> bool:
    """Say whether a timeout, a broken connection or a gateway's failure lies behind the error."""
    seen, pending = set(), [error]
    while pending:
        error = pending.pop()
        if id(error) in seen:
            continue
        seen.add(id(error))
        if (
            UNKNOWN_OUTCOME_ERRORS & {kind.__name__ for kind in type(error).__mro__}
            or _status(error) in GATEWAY_FAILURES
        ):
            return True
        pending += error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        pending += filter(None, [error.__cause__ or error.__context__])
    return False


def _status(error: BaseException) -> object:
    """requests and httpx keep the HTTP status on the error's response, urllib and aiohttp on the error."""
    sources = (error, getattr(error, "response", None))
    statuses = (getattr(source, name, None) for source in sources for name in ("status_code", "status"))
    return next(filter(None, statuses), None)


def _from_file(path: Path, source: bytes, name: str) -> Any:
    # Dataclasses and pydantic look a class's module up by name. The prefix lets a file be called json.py.
    module = ModuleType(f"dagwright_tool_{path.stem.replace('.', '_')}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec"), vars(module))
    functions = {key: value for key, value in vars(module).items() if callable(value)}
    if name not in functions:
        raise StepError(
            "not_found", f'"{path.name}" has no function "{name}".{did_you_mean(name, functions)}'
        )
    return functions[name]


def _from_plugin(name: str) -> Any:
    plugins = entry_points(group=ENTRY_POINT_GROUP)
    if name not in plugins.names:
        hint = did_you_mean(name, plugins.names) or f' For one in a file, write "file.py:{name}".'
        raise StepError("not_found", f'No installed plugin offers a function "{name}".{hint}')
    return plugins[name].load()


async def _wait_for(result: Awaitable[Any]) -> Any:
    return await result


def _encode(reply: dict[str, Any], name: str) -> bytes:
    try:
        return to_json(reply)
    except ValueError as error:
        raise StepError(
            "invalid_value", f'The result of "{name}" is not JSON: {error}.'
        ).after_sending() from None


def _take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Move the protocol to descriptors of its own, out of reach of `print`, `input` and C libraries."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, replies


def main() -> None:
    requests, replies = _take_standard_streams()
    one_at_a_time = threading.Lock()

    def ask_server(request: Any) -> Any:
        with one_at_a_time:
            replies.write(json.dumps({"files": request}).encode() + b"\n")
            replies.flush()
            return json.loads(requests.readline())

    worker = Worker(sys.argv[1], ask_server)
    worker.survive_stop_signals()
    for line in requests:
        replies.write(worker.answer(json.loads(line)) + b"\n")
        replies.flush()


if __name__ == "__main__":
    main()
