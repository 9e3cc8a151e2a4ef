"""Repairs the Chat Completions streams of OpenAI-compatible servers.

Pydantic AI expects OpenAI's own stream. Other servers number their tool calls wrongly, repeat a tool's name
in every chunk, or send reasoning blocks that must be returned with the next turn. This is apart from
`providers` because it imports OpenAI's SDK, which takes seconds.
"""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from itertools import count, groupby
from typing import Any, cast

from openai.types.chat import ChatCompletionChunk, ChatCompletionMessageParam
from openai.types.chat.chat_completion_chunk import ChoiceDeltaToolCall
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models.ollama import OllamaModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse

from resources.models.replies import is_json

REASONING_DETAILS = "reasoning_details"
STREAMED_FIELDS = {"reasoning.text": "text", "reasoning.summary": "summary"}
"""For each type of reasoning block, the field that arrives in pieces. Encrypted blocks arrive whole."""


class CompatibleChatModel(OpenAIChatModel):
    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _RepairedStream

    def _map_model_response(self, message: ModelResponse) -> ChatCompletionMessageParam | None:
        """Send OpenRouter its reasoning back. Gemini and Claude refuse a tool's result without it."""
        mapped = super()._map_model_response(message)
        details = (message.provider_details or {}).get(REASONING_DETAILS)
        if mapped is None or not details or message.provider_url != self.base_url:
            return mapped
        return cast(ChatCompletionMessageParam, {**mapped, REASONING_DETAILS: details})


class CompatibleOllamaModel(CompatibleChatModel, OllamaModel):
    pass


class _RepairedStream(OpenAIStreamedResponse):
    async def validate_chunks(self) -> AsyncIterator[ChatCompletionChunk]:
        calls = _CallNumbering()
        fragments: list[dict[str, Any]] = []
        async for chunk in super().validate_chunks():
            if chunk.choices and (delta := chunk.choices[0].delta):
                fragments += getattr(delta, REASONING_DETAILS, None) or []
                for piece in delta.tool_calls or []:
                    calls.renumber(piece)
            if chunk.system_fingerprint == "fp_ollama":
                self.provider_details = {**(self.provider_details or {}), "is_ollama": True}
            yield chunk
        if fragments:
            self.provider_details = {
                **(self.provider_details or {}),
                REASONING_DETAILS: _join_reasoning(fragments),
            }


@dataclass
class _Call:
    number: int
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class _CallNumbering:
    """Gives each of a turn's tool calls its own index. Gemini and others send them all with 0, or none."""

    def __init__(self) -> None:
        self._numbers = count()
        self._latest: dict[int | None, _Call] = {}
        self._by_id: dict[tuple[int | None, str | None], _Call] = {}

    def renumber(self, piece: ChoiceDeltaToolCall) -> None:
        name, arguments = (piece.function.name, piece.function.arguments) if piece.function else (None, None)
        call = self._by_id.get((piece.index, piece.id)) if piece.id else None
        if call is None:
            call = self._latest.get(piece.index)
            if call is None or (name and _starts_new_call(call, piece.id, name, arguments)):
                call = self._by_id[piece.index, piece.id] = _Call(next(self._numbers), piece.id)
        self._latest[piece.index] = call
        if piece.function and name == call.name:
            piece.function.name = None  # Pydantic AI would append a repeated name to the first.
        else:
            call.name += name or ""
        call.arguments.append(arguments or "")
        piece.index = call.number


def _starts_new_call(call: _Call, id: str | None, name: str, arguments: str | None) -> bool:
    if id and call.id:
        return id != call.id
    # A last piece that only repeats the name must not become a second call.
    return (name != call.name or bool(arguments)) and is_json("".join(call.arguments))


def _join_reasoning(fragments: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Reassemble each reasoning block from its fragments, since its signature covers the whole text."""
    blocks: list[dict[str, Any]] = []
    for (kind, _), group in groupby(fragments, lambda each: (each.get("type", ""), each.get("index"))):
        pieces = list(group)
        if streamed := STREAMED_FIELDS.get(kind):
            block = {
                key: value for piece in pieces for key, value in piece.items() if value not in (None, "")
            }
            blocks.append(block | {streamed: "".join(piece.get(streamed) or "" for piece in pieces)})
        else:
            blocks += pieces
    return blocks
