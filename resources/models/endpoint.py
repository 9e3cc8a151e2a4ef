"""A streamed turn with one model at one provider.

This uses Pydantic AI's direct requests and not its agents, because each turn must be one journaled call. It
also means that the agents' banner and version check never run.

Servers differ in what they accept, and often only a refusal shows it. A refused request costs nothing, so
`Endpoint` sends it again in another form: with shorter tool results, through the Responses API, or without
asking the server to enforce a schema. Only the request is changed. The journal keeps each tool result whole,
so the turn's digest stays the same.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from pydantic_ai import exceptions
from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model

from agent_nodes.errors import StepError
from agent_nodes.files import Files
from agent_nodes.limits import Limits
from agent_nodes.models import Message, ModelReply, ModelRequest
from agent_nodes.reach import Reach
from agent_nodes.values import to_text
from resources.formats.converter import Converter
from resources.models import failures, translation
from resources.models.attachments import Attached, read_attachments
from resources.models.config import ModelConfig
from resources.models.providers import COMPATIBLE, build_model, on_responses_api

CHARACTERS_PER_TOKEN = 3
LARGEST_CONTEXT_TOKENS = 1_000_000
MIN_RESULT_CHARACTERS = 500


@dataclass
class _Turn:
    """One turn, in the form in which it is sent next. A refusal may change that form."""

    config: ModelConfig
    request: ModelRequest
    attached: Attached
    model: Model
    enforce_schema: bool
    enforce_tool_choice: bool
    result_limit: int | None
    received_bytes: int = 0


class Endpoint:
    """One model at one address with one API key. It owns the connections, and remembers which API worked."""

    def __init__(self, config: ModelConfig, api_key: str | None, reach: Reach) -> None:
        self.model = build_model(config, api_key, reach)
        provider = self.model.provider
        self._api_key = (api_key or "").strip() or (provider.credential_from_env() if provider else None)
        self._owns_http_client = bool(config.base_url) or reach.is_confined
        may_switch = config.api is None and self.model.system in (COMPATIBLE, "azure")
        self._on_responses_api = on_responses_api(self.model) if may_switch else None
        self._preferred = self.model

    async def close(self) -> None:
        """Close the HTTP client that we gave the provider, which closes only one that it made itself."""
        if self._owns_http_client and self.model.provider:
            await self.model.provider.client.close()

    async def reply(
        self,
        config: ModelConfig,
        request: ModelRequest,
        on_text: Callable[[str], None],
        limits: Limits,
        files: Files,
        converter: Converter,
        before_next_request: Callable[[], Awaitable[None]],
    ) -> ModelReply:
        if not config.base_url:
            request = translation.without_blanks(request)
        warnings: list[str] = []
        attached = await read_attachments(
            request, files, converter, config, self.model.profile, limits, warnings.append
        )
        turn = _Turn(
            config,
            request,
            attached,
            self._preferred,
            enforce_schema=self._can_enforce_schema(config, request),
            enforce_tool_choice=bool(request.tools) and (request.require_tool or request.forbid_tools),
            result_limit=_initial_result_limit(request, config.context_tokens),
        )
        subject = f'The model "{config.model}"' + (f" at {config.base_url}" if config.base_url else "")
        deadline = asyncio.timeout(config.timeout_seconds)
        try:
            async with deadline:
                response = await self._send_until_accepted(turn, on_text, limits, before_next_request)
            reply = translation.to_reply(response, config, request, limits)
        except StepError:
            raise
        except Exception as error:  # An SDK may raise any exception for a malformed reply.
            if deadline.expired():
                raise failures.timed_out(subject, config.timeout_seconds) from None
            raise failures.explain(
                error, subject, self._api_key, had_output=turn.received_bytes > 0
            ) from None
        if (response.provider_details or {}).get("is_ollama"):
            # Ollama silently drops input that exceeds its context. Only its token count shows that.
            tokens, words = reply.usage.input_tokens, _words_sent(turn)
            if 0 < tokens < words:
                reply.problem = failures.read_only_in_part(subject, tokens, words).to_json()
        reply.message.results_cut_at = turn.result_limit
        reply.warnings = warnings
        return reply

    async def _send_until_accepted(
        self,
        turn: _Turn,
        on_text: Callable[[str], None],
        limits: Limits,
        before_next_request: Callable[[], Awaitable[None]],
    ) -> ai.ModelResponse:
        while True:
            try:
                response = await _stream(turn, on_text, limits)
            except exceptions.ModelAPIError as error:
                # A refused request generated nothing and cost nothing, so it may be sent in another form.
                if turn.received_bytes or not self._adapt(turn, error):
                    raise
                await before_next_request()
            else:
                if turn.model is self._on_responses_api:
                    self._preferred = turn.model
                return response

    def _adapt(self, turn: _Turn, refusal: exceptions.ModelAPIError) -> bool:
        """Change what the server may have refused, or return False if there is nothing left to change."""
        if failures.is_too_large(refusal):
            turn.result_limit = _halved_result_limit(turn.request, turn.result_limit)
            return turn.result_limit is not None
        if self._on_responses_api and turn.model is self.model and failures.asks_for_responses_api(refusal):
            turn.model = self._on_responses_api
            return True
        if (turn.enforce_schema or turn.enforce_tool_choice) and _may_be_about_enforcing(refusal):
            # We check the reply ourselves in any case.
            turn.enforce_schema = turn.enforce_tool_choice = False
            return True
        return False

    def _can_enforce_schema(self, config: ModelConfig, request: ModelRequest) -> bool:
        # A server that constrains the reply to a schema leaves the model no way to call a tool.
        if request.output_schema is None or (request.tools and not request.forbid_tools):
            return False
        if config.base_url:
            return True
        # Anthropic enforces only a narrowed schema, and OpenAI takes only an object's.
        return (
            self.model.system != "anthropic"
            and request.output_schema.get("type") == "object"
            and self.model.profile.get("supports_json_schema_output", False)
        )


async def _stream(turn: _Turn, on_text: Callable[[str], None], limits: Limits) -> ai.ModelResponse:
    request = _truncate_results(turn.request, turn.result_limit)
    async with model_request_stream(
        turn.model,
        translation.to_messages(request, turn.attached),
        model_settings=translation.to_settings(
            request, turn.config, turn.model, enforce_tool_choice=turn.enforce_tool_choice
        ),
        model_request_parameters=translation.to_parameters(request, enforce_schema=turn.enforce_schema),
        instrument=False,
    ) as stream:
        async for event in stream:
            piece, is_text = _content_of(event)
            turn.received_bytes += len(piece.encode())
            if turn.received_bytes > limits.max_value_bytes:
                raise limits.exceeded("max_value_bytes", f"The reply is over {turn.received_bytes:,} bytes")
            if is_text and piece:
                on_text(piece)
        response = stream.get()
    if response.state != "complete":
        raise exceptions.ModelConnectionError(turn.model.model_name, "The reply stopped before its end")
    return response


def _words_sent(turn: _Turn) -> int:
    """Count the words in the request, as a lower bound on its tokens."""
    request = _truncate_results(turn.request, turn.result_limit)
    texts = [request.instructions or "", *(message.text for message in request.messages)]
    texts += [part for parts in turn.attached.values() for part in parts if isinstance(part, str)]
    return sum(len(text.split()) for text in texts)


def _may_be_about_enforcing(error: exceptions.ModelAPIError) -> bool:
    if failures.permanent_cause(error) or error.in_stream:
        return False
    if isinstance(error, exceptions.ModelHTTPError):
        return error.status_code in (400, 422)
    return isinstance(error, exceptions.ModelFeatureUnsupportedError)


def _content_of(event: ai.ModelResponseStreamEvent) -> tuple[str, bool]:
    """Return what the event adds to the reply, and whether that is text for a person to read."""
    match event:
        case ai.PartStartEvent(part=ai.TextPart(content=text)):
            return text, True
        case ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text)):
            return text, True
        case ai.PartStartEvent(part=ai.ThinkingPart(content=other) | ai.ToolCallPart(args=other)):
            return to_text(other or ""), False
        case ai.PartDeltaEvent(
            delta=ai.ThinkingPartDelta(content_delta=more) | ai.ToolCallPartDelta(args_delta=more)
        ):
            return to_text(more or ""), False
    return "", False


def _initial_result_limit(request: ModelRequest, context_tokens: int | None) -> int | None:
    """Return the length at which to truncate tool results on the first try, or None to send them whole.

    It starts from the limit of earlier turns. That avoids their refusals, and keeps the provider's cache
    valid.
    """
    limit = min(filter(None, (message.results_cut_at for message in request.messages)), default=None)
    room = (context_tokens or LARGEST_CONTEXT_TOKENS) * CHARACTERS_PER_TOKEN - len(request.instructions or "")
    while sum(len(message.text) for message in _truncate_results(request, limit).messages) > room:
        if (lower := _halved_result_limit(request, limit)) is None:
            break
        limit = lower
    return limit


def _halved_result_limit(request: ModelRequest, limit: int | None) -> int | None:
    """Return the next limit to try, or None if no result is long enough to be the cause."""
    longest = max((len(message.text) for message in request.messages if message.answers), default=0)
    half = min(longest, limit or longest) // 2
    return half if half >= MIN_RESULT_CHARACTERS else None


def _truncate_results(request: ModelRequest, limit: int | None) -> ModelRequest:
    if limit is None:
        return request
    return request.model_copy(
        update={"messages": [_truncate_message(message, limit) for message in request.messages]}
    )


def _truncate_message(message: Message, limit: int) -> Message:
    if not message.answers or len(message.text) <= limit:
        return message
    note = (
        f"[This result was cut to fit your context. These are the first {limit:,} of its "
        f"{len(message.text):,} characters. Ask the tool for less, or say that you saw only a part.]"
    )
    return message.model_copy(update={"text": f"{message.text[:limit]}\n\n{note}"})
