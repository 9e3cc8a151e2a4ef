"""Turns a provider's failure into a `StepError` that gives the cause and the fix.

The error's flags tell the engine what to do next. It is `busy` if the provider turned the request away before
any output, so that waiting and asking again costs nothing. It is `retryable` if another attempt may succeed.
A used-up quota, an oversized request and a content filter are permanent, whatever their status.
"""

import re
from ssl import SSLCertVerificationError
from typing import TypeVar

from pydantic_ai import exceptions as ai

from agent_nodes.errors import OutOfCreditError, StepError
from agent_nodes.reach import OutOfReachError
from agent_nodes.values import to_text

MODEL_ERROR = "model_error"
MODEL_REFUSED = "model_refused"
MAX_CAUSE_CHARACTERS = 500

FIXES = {
    401: "Check its API key.",
    403: "Check that its API key may use this model.",
    404: 'Check the name of the model, and that a "base_url" ends as its server expects, often in /v1.',
    429: "Run fewer steps at once, or ask the provider for a higher rate limit.",
}
BUSY_STATUSES = (429, 503, 529)
FILTER_CODES = ("content_filter", "content_policy_violation")
ASKS_FOR_RESPONSES = re.compile(r"v1/responses|Use 'max_completion_tokens'|chatCompletion operation does not")
"""How OpenAI and Azure refuse, on Chat Completions, what a reasoning model takes through Responses."""

E = TypeVar("E", bound=BaseException)


def explain(error: Exception, subject: str, api_key: str | None, *, had_output: bool) -> StepError:
    """Return the step's error, without the API key, which a server may quote. `subject` names the model."""
    # An SDK reports any error of its HTTP client as a lost connection, which would be retried.
    if refusal := _caused_by(error, OutOfReachError):
        return OutOfReachError(refusal.code, f"{subject} was not asked. {refusal.message}")
    cause = _cause(error)
    if api_key:
        cause = cause.replace(api_key, "[key]")
    cause = " ".join(cause.split())[:MAX_CAUSE_CHARACTERS].rstrip(".")
    if isinstance(error, ai.ModelAPIError) and (permanent := permanent_cause(error)):
        code, fix = permanent
        details = {"status": error.status_code} if isinstance(error, ai.ModelHTTPError) else None
        kind = OutOfCreditError if isinstance(error, ai.ModelQuotaExceededError) else StepError
        return kind(code, f"{subject} refused the request: {cause}. {fix}", details=details)
    # Partial output may be charged for, so a retry after it must count against `max_attempts`.
    busy = not had_output and _is_busy(error)
    if isinstance(error, ai.ModelHTTPError):
        status = error.status_code
        return StepError(
            MODEL_ERROR,
            f"{subject} answered {status}: {cause}. {FIXES.get(status, '')}".strip(),
            retryable=status in (408, 429) or status >= 500,
            busy=busy,
            retry_after_seconds=error.retry_after,
            details={"status": status},
        )
    if getattr(error.__cause__, "status_code", None) in range(300, 400):
        return StepError(MODEL_ERROR, f"{subject} answered with a redirect. Configure its final address.")
    if isinstance(error, ai.ModelConnectionError):
        message = f"{subject} could not be reached, or broke off: {cause}. Check that its server is running."
        return StepError(MODEL_ERROR, message, retryable=True, busy=busy)
    if "OpenAIResponsesModel" in cause:
        fix = 'Use the provider "openai", with no "api".'
        return StepError(MODEL_ERROR, f"{subject} takes no tools on Chat Completions while it reasons. {fix}")
    if isinstance(error, ai.UserError | ai.ModelRequestRejectedError):
        return StepError(MODEL_ERROR, f"{subject} cannot take this request: {cause}.")
    return StepError(MODEL_ERROR, f"{subject} gave no usable reply: {cause}.", retryable=True, busy=busy)


def timed_out(subject: str, seconds: float) -> StepError:
    message = (
        f"{subject} did not finish its reply in {seconds:g} s. If it needs longer, raise the model's "
        '"timeout_seconds", or DAGWRIGHT_MODEL_TIMEOUT_SECONDS for the default one.'
    )
    return StepError(MODEL_ERROR, message, retryable=True)


def read_only_in_part(subject: str, tokens: int, words: int) -> StepError:
    message = (
        f"{subject} read only {tokens:,} tokens of the {words:,} words that it was sent, so its reply was "
        "not used. Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, or send less text or history."
    )
    return StepError(MODEL_ERROR, message)


def permanent_cause(error: ai.ModelAPIError) -> tuple[str, str] | None:
    """Return an error code and a fix if retrying cannot help. The status alone does not always show that."""
    # OpenAI answers 429 for an empty account as for a rate limit.
    if isinstance(error, ai.ModelQuotaExceededError):
        return MODEL_ERROR, "The account's credit or quota is used up. See to its billing at the provider."
    if is_too_large(error):
        return MODEL_ERROR, "It is too large for the model. Send less text or history, or fewer files."
    if error.provider_error_code in FILTER_CODES:
        return MODEL_REFUSED, "The provider's content filter stopped it."
    return None


def is_too_large(error: ai.ModelAPIError) -> bool:
    return (
        isinstance(error, ai.ModelContextWindowExceededError)
        # Pydantic AI does not know llama.cpp's name for it, which some versions send with the status 500.
        or error.provider_error_type == "exceed_context_size_error"
        or error.provider_error_code == "string_above_max_length"
        or getattr(error, "status_code", None) == 413
        # OpenAI's 429 for one request that is over a whole minute's allowance, so that no wait helps.
        or _cause(error).startswith("Request too large")
    )


def asks_for_responses_api(error: ai.ModelAPIError) -> bool:
    is_refusal = isinstance(error, ai.ModelHTTPError) and error.status_code in (400, 404)
    return is_refusal and ASKS_FOR_RESPONSES.search(_cause(error)) is not None


def _is_busy(error: Exception) -> bool:
    if isinstance(error, ai.ModelHTTPError):
        return error.status_code in BUSY_STATUSES
    if isinstance(error, ai.ModelConnectionError):
        return error.phase in ("pool", "connect") and not _caused_by(error, SSLCertVerificationError)
    return isinstance(error, ai.ModelRateLimitError | ai.ModelUnavailableError)


def _caused_by(error: BaseException | None, kind: type[E]) -> E | None:
    while error and not isinstance(error, kind):
        error = error.__cause__ or error.__context__
    return error if isinstance(error, kind) else None


def _cause(error: Exception) -> str:
    if not isinstance(error, ai.ModelHTTPError):
        return str(error) or type(error).__name__
    body = error.body
    for key in ("error", "message"):
        if isinstance(body, dict) and key in body:
            body = body[key]
    return to_text(body) if body else "no reason given"
