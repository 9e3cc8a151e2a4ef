"""Converts our requests to Pydantic AI's, and its responses to our replies.

On the way back, this separates a model's reasoning from its answer, detects a reply that was cut off, and
works out the cost, at the configured prices or else at the provider's listed ones.
"""

import json
import re
from dataclasses import replace
from typing import Any, cast
from urllib.parse import urlsplit

from pydantic_ai import messages as ai
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from agent_nodes.errors import StepError
from agent_nodes.limits import Limits
from agent_nodes.models import Message, ModelReply, ModelRequest, Usage
from agent_nodes.schemas import without_nullable
from resources.models import offered_tools
from resources.models.attachments import Attached
from resources.models.config import ModelConfig
from resources.models.failures import MODEL_ERROR, MODEL_REFUSED
from resources.models.providers import COMPATIBLE
from resources.models.replies import check_reply, is_json

CACHE_WRITE_SHARE = 1.25
"""The price of a cache write, as a multiple of the input price. Anthropic and OpenAI both charge this."""
ANTHROPIC_CACHE_READ_SHARE = 0.1

OTHER_FINISH_REASONS = {
    **dict.fromkeys(("error", "abort", "aborted", "insufficient_system_resource", "network_error"), "error"),
    **dict.fromkeys(("model_length", "model_context_window_exceeded", "max_messages"), "length"),
    **dict.fromkeys(("sensitive", "guardrail_intervened"), "content_filter"),
}
"""Providers' finish reasons for an incomplete reply that Pydantic AI does not know, and what each means."""

OPENAI_MODEL_NAME = re.compile(r"gpt-(?!oss)|o\d")
END_OF_THINKING = re.compile(r"""(?<![`"'])</think>|</think>(?![`"'])""")
"""A tag between quotes does not count, since the model is only mentioning it."""
END_OF_MORE_THINKING = re.compile(r"^</think>$|</think>(?=\s*[{\[])", re.MULTILINE)
"""A model may reason on after its first closing tag. By then, a tag in a sentence is part of the answer."""
MAX_THINKING_BLOCKS = 20
OTHER_THINKING = re.compile(r"\s*(?:\[THINK\].*?\[/THINK\]|<thought>.*?</thought>)", re.DOTALL)
"""Mistral's and Google's tags, at the start of a reply."""


def without_blanks(request: ModelRequest) -> ModelRequest:
    """Fill in blank messages, which Anthropic refuses. A sticker or a mail with only a subject gives one."""
    messages = [
        message
        if message.text.strip() or message.attachments or message.tool_calls or message.answers
        else message.model_copy(update={"text": "(nothing)"})
        for message in request.messages
    ]
    return request.model_copy(update={"messages": messages})


def to_messages(request: ModelRequest, attached: Attached) -> list[ai.ModelMessage]:
    converted: list[ai.ModelMessage] = []
    for message in request.messages:
        if message.role == "assistant":
            converted.append(_to_response(message, request))
        elif converted and isinstance(last := converted[-1], ai.ModelRequest):
            # Providers want all the results of one turn's calls in one message.
            last.parts = [*last.parts, _to_request_part(message, attached)]
        else:
            converted.append(ai.ModelRequest([_to_request_part(message, attached)]))
    return converted


def _to_request_part(message: Message, attached: Attached) -> ai.ModelRequestPart:
    if call := message.answers:
        return ai.ToolReturnPart(offered_tools.legal_name(call.tool), message.text, tool_call_id=call.id)
    parts = [part for file in message.attachments for part in attached[file]]
    parts += [message.text] if message.text.strip() or not parts else []
    texts = [part for part in parts if isinstance(part, str)]
    # Not every compatible server takes a list of parts.
    return ai.UserPromptPart("\n\n".join(texts) if len(texts) == len(parts) else parts)


def _to_response(message: Message, request: ModelRequest) -> ai.ModelMessage:
    if message.native:
        return ai.ModelMessagesTypeAdapter.validate_python([message.native])[0]
    parts: list[ai.ModelResponsePart] = [ai.TextPart(message.text)] if message.text else []
    for call in message.tool_calls:
        arguments = offered_tools.arguments_of(call, request.tools)
        parts.append(ai.ToolCallPart(offered_tools.legal_name(call.tool), arguments, tool_call_id=call.id))
    return ai.ModelResponse(parts)


def to_parameters(request: ModelRequest, *, enforce_schema: bool) -> ModelRequestParameters:
    # Strict mode would rewrite a schema: an open object would become one that can only be empty.
    parameters = ModelRequestParameters(
        instruction_parts=[ai.InstructionPart(text)] if (text := _instructions(request)) else [],
        function_tools=[
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=tool.input_schema,
                strict=False,
            )
            for tool in map(offered_tools.offer, request.tools)
        ],
    )
    if enforce_schema and request.output_schema is not None:
        parameters.output_mode = "native"
        schema = without_nullable(request.output_schema)
        parameters.output_object = OutputObjectDefinition(schema, name="answer", strict=False)
        parameters.prompted_output_template = False
    return parameters


def _instructions(request: ModelRequest) -> str:
    if request.output_schema is None:
        return request.instructions or ""
    # Also when the server enforces the schema: llama.cpp does so without showing it to the model.
    schema = json.dumps(request.output_schema, ensure_ascii=False)
    directions = f"Write your final answer as JSON and nothing else. It must fit this JSON Schema:\n{schema}"
    return f"{request.instructions}\n\n{directions}" if request.instructions else directions


def to_settings(
    request: ModelRequest, config: ModelConfig, model: Model, *, enforce_tool_choice: bool
) -> ModelSettings:
    # The SDKs' own retries would pay for a turn again, unseen by `max_attempts`.
    settings: dict[str, Any] = {"max_retries": 0}
    if request.temperature is not None:
        settings["temperature"] = request.temperature
    if request.max_tokens is not None:
        settings["max_tokens"] = request.max_tokens
    if enforce_tool_choice:
        settings["tool_choice"] = "required" if request.require_tool else "none"
    if _stores_prompts(model):
        settings["openai_store"] = False
    # Writing to the cache costs extra, so it pays only where another turn is likely to follow.
    if request.tools and (model.system == "anthropic" or "claude" in model.model_name):
        settings["cache"] = True
    if effort := config.reasoning_effort:
        if model.system in (COMPATIBLE, "azure", "openai"):
            # Pydantic AI drops `thinking` for a name that it does not know, such as a deployment's.
            settings["openai_reasoning_effort"] = effort
        else:
            settings["thinking"] = False if effort == "none" else effort
    return cast(ModelSettings, settings)


def _stores_prompts(model: Model) -> bool:
    """Say whether to send `store: false`, which is meant for OpenAI. Gemini and Mistral refuse it."""
    return (
        type(model).__name__ == "OpenAIResponsesModel"
        or urlsplit(model.base_url or "").hostname == "api.openai.com"
        or (model.system != "azure" and OPENAI_MODEL_NAME.match(model.model_name) is not None)
    )


def to_reply(
    response: ai.ModelResponse, config: ModelConfig, request: ModelRequest, limits: Limits
) -> ModelReply:
    _separate_thinking(response)
    message = Message(role="assistant", text=_text(response))
    used = response.usage
    usage = Usage(
        input_tokens=used.input_tokens, output_tokens=used.output_tokens, cost=_cost(response, config)
    )
    reply = ModelReply(message=message, model=config.model, usage=usage)
    if problem := _stopped_early(response):
        return reply.model_copy(update={"problem": problem.to_json()})
    message.tool_calls = [
        offered_tools.read_call(call.tool_call_id, call.tool_name, call.args, request.tools, limits)
        for call in response.tool_calls
    ]
    if message.tool_calls:
        message.native = ai.ModelMessagesTypeAdapter.dump_python([response], mode="json")[0]
    return check_reply(reply, request, limits)


def _text(response: ai.ModelResponse) -> str:
    return "".join(part.content for part in response.parts if isinstance(part, ai.TextPart))


def _separate_thinking(response: ai.ModelResponse) -> None:
    """Move reasoning that the server left in the text into a thinking part of the response."""
    if response.provider_name in ("anthropic", "openai"):
        return
    text = _text(response)
    if not (start := _start_of_answer(text, has_reasoned=response.thinking is not None)):
        return
    thought = text[:start].removesuffix("</think>")
    thinking = ai.ThinkingPart(thought, id="content", provider_name=response.provider_name)
    others = [part for part in response.parts if not isinstance(part, ai.TextPart)]
    response.parts = [thinking, ai.TextPart(text[start:].lstrip()), *others]


def _start_of_answer(text: str, *, has_reasoned: bool) -> int:
    """Return the index at which the reasoning ends, or 0 if there is none.

    If the chat template opens `<think>` itself, the reply has only the closing tag.
    """
    if other := OTHER_THINKING.match(text):
        return other.end()
    start = 0
    for _ in range(MAX_THINKING_BLOCKS):
        end = (END_OF_MORE_THINKING if has_reasoned or start else END_OF_THINKING).search(text, start)
        if end is None or "<think>" in text[start : end.start()] or is_json(text[start:]):
            break
        start = end.end()
    return start


def _stopped_early(response: ai.ModelResponse) -> StepError | None:
    details: dict[str, Any] = response.provider_details or {}
    reason = str(details.get("finish_reason") or response.finish_reason)
    ending = response.finish_reason or OTHER_FINISH_REASONS.get(reason)
    if ending == "error":
        return StepError(MODEL_ERROR, f'The provider broke off the reply, with the reason "{reason:.100}".')
    if ending == "length":
        return StepError(
            "token_limit",
            'The reply was cut off at the token limit. Raise "max_tokens", send less, or ask for less.',
        )
    if ending == "content_filter":
        why = str(details.get("refusal") or "it gave no reason")
        return StepError(MODEL_REFUSED, f"The model refused to answer: {why:.500}")
    return None


def _cost(response: ModelResponse, config: ModelConfig) -> float | None:
    used = response.usage
    if used.unmeasured_requests:
        return None
    input_price, output_price = config.input_price_per_million, config.output_price_per_million
    if input_price is None or output_price is None:
        return _listed_cost(response) if used.cost is None else float(used.cost)
    cached_price = config.cached_input_price_per_million
    if cached_price is None:
        cached_price = input_price * _cache_read_share(response) if used.cache_read_tokens else 0
    uncached_tokens = used.input_tokens - used.cache_read_tokens - used.cache_write_tokens
    return (
        (uncached_tokens + used.cache_write_tokens * CACHE_WRITE_SHARE) * input_price
        + used.cache_read_tokens * cached_price
        + used.output_tokens * output_price
    ) / 1_000_000


def _cache_read_share(response: ModelResponse) -> float:
    """Return the share of the input price that the provider asks for a cached token."""
    full = _listed_cost(replace(response, usage=RequestUsage(input_tokens=1000)))
    cached = _listed_cost(replace(response, usage=RequestUsage(input_tokens=1000, cache_read_tokens=1000)))
    if full and cached is not None:
        return cached / full
    return ANTHROPIC_CACHE_READ_SHARE if response.provider_name == "anthropic" else 1


def _listed_cost(response: ModelResponse) -> float | None:
    try:
        return float(response.cost().total_price)
    except (LookupError, ValueError):
        return None
