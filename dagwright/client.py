"""A typed client of the REST API."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self, TypeVar
from urllib.parse import quote

import httpx2
from pydantic import BaseModel

from agent_nodes.api_types import Problem
from agent_nodes.errors import DagwrightError
from agent_nodes.values import Json
from agent_runtime.services.documents import (
    DecisionDocument,
    EventDocument,
    Page,
    Posted,
    Published,
    RunDocument,
)

Document = TypeVar("Document", bound=BaseModel)

REPLY_SECONDS = 60.0
RECONNECT_PAUSE_SECONDS = 0.5


class ApiError(DagwrightError):
    """The server refused the request or, with a `status` of None, could not be reached."""

    def __init__(
        self, status: int | None, code: str, message: str, problems: list[Problem] | None = None
    ) -> None:
        super().__init__(code, message)
        self.status = status
        self.problems = problems or []


class Client:
    def __init__(self, url: str, key: str) -> None:
        self._http = httpx2.Client(
            base_url=f"{url.rstrip('/')}/api",
            headers={"Authorization": f"Bearer {key}"},
            timeout=REPLY_SECONDS,
        )

    def publish(self, name: str, definition: Mapping[str, Json] | Path) -> Published:
        """Publish a definition, or the JSON or YAML file at a path."""
        body = {"content": definition.read_bytes()} if isinstance(definition, Path) else {"json": definition}
        return self._call(Published, "PUT", _path("workflows", name), **body)

    def start(
        self,
        workflow: str,
        input: Json = ...,
        *,
        version: int | None = None,
        variables: Mapping[str, Json] | None = None,
        idempotency_key: str | None = None,
    ) -> RunDocument:
        """Start a run, and return once it is stored. The input is `{}` unless given."""
        body = {"input": {} if input is ... else input, "version": version, "variables": variables or {}}
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        return self._call(
            RunDocument, "POST", _path("workflows", workflow, "runs"), json=body, headers=headers
        )

    def wait(self, run_id: str, seconds: float = 60) -> RunDocument:
        """Return the run once it has ended, is paused or can only wait for a decision, or at the time."""
        options = {"params": {"wait": seconds}, "timeout": seconds + REPLY_SECONDS}
        return self._call(RunDocument, "GET", _path("runs", run_id), **options)

    def get(self, run_id: str) -> RunDocument:
        return self.wait(run_id, 0)

    def stream(
        self, run_id: str, after: int = 0, *, reconnect_seconds: float = 60
    ) -> Iterator[EventDocument]:
        """Yield each event of the run once, until it has ended, also across a restart of the server."""
        reached_at = time.monotonic()
        while True:
            try:
                has_ended = self.get(run_id).has_ended
                for event in self._events(run_id, after):
                    after, reached_at = event.id, time.monotonic()
                    yield event
                # The stream also closes when the server stops, so only one opened after the end is whole.
                if has_ended:
                    return
                reached_at = time.monotonic()
            except ApiError as error:
                if error.status is not None or time.monotonic() - reached_at > reconnect_seconds:
                    raise
                time.sleep(RECONNECT_PAUSE_SECONDS)

    def decisions(self, run_id: str | None = None) -> list[DecisionDocument]:
        """Return the open decisions: all of them, or those of a run and its children."""
        found: list[DecisionDocument] = []
        query = {"status": "open"} | ({"run_id": run_id} if run_id else {})
        while True:
            page = self._call(Page[DecisionDocument], "GET", "/decisions", params=query)
            found += page.items
            if page.next is None:
                return found
            query["cursor"] = page.next

    def answer(
        self,
        decision_id: str,
        outcome: str,
        *,
        comment: str | None = None,
        fields: Mapping[str, Json] | None = None,
        revision: int | None = None,
    ) -> DecisionDocument:
        """In a quorum, give the `revision` of the decision whose values were read."""
        body = {"outcome": outcome, "comment": comment, "fields": fields, "revision": revision}
        return self._call(DecisionDocument, "POST", _path("decisions", decision_id, "answer"), json=body)

    def cancel(self, run_id: str) -> RunDocument:
        return self._call(RunDocument, "POST", _path("runs", run_id, "cancel"))

    def restart(
        self,
        run_id: str,
        step: str | None = None,
        *,
        item: int | None = None,
        version: int | Literal["latest"] | None = None,
        again: bool = False,
        repeat_calls: bool = False,
        idempotency_key: str | None = None,
    ) -> RunDocument:
        """Return a new run that continues this one, or does a step again. The step "" starts over.

        `again` allows what another restart is doing or has done, and `repeat_calls` a call that may have
        taken effect.
        """
        choice = {"stepName": step, "item": item, "version": version}
        body = choice | {"again": again, "repeat_calls": repeat_calls}
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        path = _path("runs", run_id, "restart-from-step")
        return self._call(RunDocument, "POST", path, json=body, headers=headers)

    def post_event(
        self, event: str, payload: Json = ..., *, key: str | int | None = None, id: str | int | None = None
    ) -> bool:
        """Return False if an event of this name and id came before. The payload is `{}` unless given."""
        body = {"event": event, "payload": {} if payload is ... else payload, "key": key, "id": id}
        return self._call(Posted, "POST", "/events", json=body).is_new

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, shape: type[Document], method: str, path: str, **options: Any) -> Document:
        with self._reply(method, path, **options) as reply:
            return shape.model_validate(json.loads(reply.read()))

    def _events(self, run_id: str, after: int) -> Iterator[EventDocument]:
        with self._reply("GET", _path("runs", run_id, "events"), params={"after": after}) as reply:
            # An event may hold a whole reply, which the server has already held to its own limit.
            for event in httpx2.EventSource(reply, max_event_size=None):
                yield EventDocument.model_validate_json(event.data)

    @contextmanager
    def _reply(self, method: str, path: str, **options: Any) -> Iterator[httpx2.Response]:
        try:
            with self._http.stream(method, path, **options) as reply:
                if not reply.is_success:
                    raise _refusal(reply)
                yield reply
        except httpx2.TransportError as error:
            raise ApiError(None, "unreachable", f"{self._http.base_url} did not answer: {error!r}") from error


def _path(*parts: str) -> str:
    return "".join(f"/{quote(part, safe='')}" for part in parts)


def _refusal(reply: httpx2.Response) -> ApiError:
    reply.read()
    try:
        error = reply.json()["error"]
        return ApiError(
            reply.status_code, error["code"], error["message"], [Problem(**p) for p in error["problems"]]
        )
    except (ValueError, LookupError, TypeError):
        return ApiError(
            reply.status_code, "http_error", f"The server answered {reply.status_code}: {reply.text:.200}"
        )
