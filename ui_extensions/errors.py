"""Every error leaves the server in one shape."""

import json
from collections.abc import Sequence
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import Response

from agent_nodes.errors import ConflictError, DagwrightError, ForbiddenError, NotFoundError
from definitions.problems import InvalidWorkflowError, Problem, dotted


class Error(BaseModel):
    code: str
    message: str
    problems: list[Problem]


class ErrorReply(BaseModel):
    error: Error


class TooLargeError(DagwrightError):
    """A request's body is past its limit."""


STATUS_OF = {NotFoundError: 404, ConflictError: 409, ForbiddenError: 403, TooLargeError: 413}


def status_of(error: DagwrightError) -> int:
    return next((status for kind, status in STATUS_OF.items() if isinstance(error, kind)), 422)


def error_reply(status: int, code: str, message: str, problems: Sequence[Problem] = ()) -> Response:
    reply = ErrorReply(error=Error(code=code, message=message, problems=list(problems)))
    # A message may quote input that holds half a surrogate pair, which only escapes can carry.
    return Response(json.dumps(reply.model_dump()), status, media_type="application/json")


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(DagwrightError)
    def refused(_: Request, error: DagwrightError) -> Response:
        problems = error.problems if isinstance(error, InvalidWorkflowError) else ()
        return error_reply(status_of(error), error.code, error.message, problems)

    @app.exception_handler(RequestValidationError)
    def malformed(_: Request, error: RequestValidationError) -> Response:
        problems = [
            Problem(
                code=found["type"], message=found["msg"], field=dotted(found["loc"][1:]) or found["loc"][0]
            )
            for found in error.errors()
        ]
        message = "; ".join(f"{problem.field}: {problem.message}" for problem in problems)
        return error_reply(422, "invalid_request", message, problems)

    @app.exception_handler(HTTPException)
    def unrouted(_: Request, error: HTTPException) -> Response:
        reply = error_reply(error.status_code, HTTPStatus(error.status_code).name.lower(), error.detail)
        reply.headers.update(error.headers or {})
        return reply

    @app.exception_handler(Exception)
    def broken(_: Request, error: Exception) -> Response:
        return error_reply(500, "internal_error", "The server met an error. Its log says more.")
