"""A loopback server that speaks the streaming formats of OpenAI's two APIs and of Anthropic's."""

import asyncio
import json
import re
import sys
import threading
from dataclasses import dataclass, field

from agent_nodes.limits import Limits
from agent_nodes.models import Message, ModelRequest
from resources.models.client import Models
from resources.models.config import ModelConfig
from tests.support.local_server import LocalServer, QuietHandler

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 100
UNFINISHED = ("cut", "hang", "keep-alive")


@dataclass
class Say:
    """A streamed reply.

    `ending` is stop, length, refusal, cut (the stream just ends), hang, keep-alive (comments for ever),
    or a chat server's own finish reason.
    """

    text: str = ""
    calls: list = field(default_factory=list)
    """Pairs of a tool's name, or its index among those offered, and the arguments as text."""
    ending: str = "stop"
    thought: str | None = None
    with_usage: bool = True
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    deltas: list = field(default_factory=list)
    """For a chat server: sent as they are, before the text."""
    error: dict | None = None
    """Sent inside the stream, after a reply that is cut."""

    @property
    def pieces(self):
        return [self.text[at : at + 5] for at in range(0, len(self.text), 5)]


@dataclass
class Fail:
    status: int
    body: str = '{"error": {"message": "It went wrong."}}'
    headers: dict = field(default_factory=dict)


@dataclass
class Received:
    path: str
    headers: dict
    body: dict


class StandIn(LocalServer):
    """Gives `replies` in order, and then the last one again. One may be a function of what was received."""

    def __init__(self):
        super().__init__(Handler)
        self.config = ModelConfig(model="llama3.2:3b", base_url=f"{self.url}/v1")
        self.replies = [Say("Hello there.")]
        self.received = []
        self.caller_left = threading.Event()

    def handle_error(self, request, client_address):
        if isinstance(sys.exception(), ConnectionError):
            self.caller_left.set()
        else:
            super().handle_error(request, client_address)


class Handler(QuietHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path, replies = self.path.partition("?")[0], self.server.replies
        received = Received(path, {k.lower(): v for k, v in self.headers.items()}, body)
        self.server.received.append(received)
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        reply = reply(received) if callable(reply) else reply
        if path == "/v1/messages" and has_odd_property(body):
            reply = Fail(400, '{"error": {"type": "invalid_request_error", "message": "Property keys."}}')
        if path == "/v1/messages" and has_blank_text(body["messages"]):
            reply = Fail(400, '{"error": {"type": "invalid_request_error", "message": "Blank content."}}')
        if isinstance(reply, Fail):
            self.begin(reply.status, {"Content-Type": "application/json", **reply.headers})
            self.wfile.write(reply.body.encode())
            return
        self.begin(200, {"Content-Type": "text/event-stream"})
        names = [tool["name"] for tool in offered_tools(body)]
        calls = [(names[name] if isinstance(name, int) else name, text) for name, text in reply.calls]
        for event in [
            *FORMATS[path.removeprefix("/openai")](reply, calls, body["model"]),
            *error_events(reply, path),
        ]:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        while reply.ending == "keep-alive" and not self.server.caller_left.wait(0.02):
            self.wfile.write(b": keep-alive\n\n")
        if reply.ending == "hang":
            self.rfile.read(1)
            self.server.caller_left.set()

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


def offered_tools(body):
    tools = [tool.get("function", tool) for tool in body.get("tools", [])]
    return [
        {"name": tool["name"], "schema": tool.get("parameters") or tool["input_schema"]} for tool in tools
    ]


def has_odd_property(body):
    names = [name for tool in offered_tools(body) for name in tool["schema"].get("properties", {})]
    return not all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in names)


def has_blank_text(messages):
    """Anthropic refuses that, and a conversation in which the user does not have the last word."""
    texts = [block["text"] for message in messages for block in message["content"] if "text" in block]
    return not messages or messages[-1]["role"] != "user" or not all(map(str.strip, texts))


def error_events(say, path):
    if say.error and path == "/v1/responses":
        yield {"type": "error", "code": say.error["code"], "message": say.error["message"]}
    elif say.error:
        yield {"error": say.error} | ({"type": "error"} if path == "/v1/messages" else {})


def chat_events(say, calls, model):
    chunk = {"id": "chat_1", "object": "chat.completion.chunk", "created": 1, "model": model}

    def delta(fields, finish_reason=None):
        return chunk | {"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}

    yield delta({"role": "assistant"})
    if say.thought:
        yield delta({"reasoning_content": say.thought})
    yield from map(delta, say.deltas)
    for piece in say.pieces:
        yield delta({"refusal" if say.ending == "refusal" else "content": piece})
    for index, (name, arguments) in enumerate(calls):
        opening = {"index": index, "id": f"call_{index}", "type": "function", "function": {"name": name}}
        yield delta({"tool_calls": [opening]})
        yield delta({"tool_calls": [{"index": index, "function": {"arguments": arguments}}]})
    if say.ending in UNFINISHED:
        return
    is_usual = say.ending in ("stop", "refusal")
    yield delta({}, ("tool_calls" if calls else "stop") if is_usual else say.ending)
    if say.with_usage:
        usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
        usage["prompt_tokens_details"] = {"cached_tokens": say.cached_tokens}
        yield chunk | {"choices": [], "usage": usage | {"total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}}


def responses_events(say, calls, model):
    response = {"id": "resp_1", "object": "response", "created_at": 1, "model": model, "output": []}
    yield {"type": "response.created", "response": response | {"status": "in_progress"}}
    if say.thought:
        item = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": say.thought}
        yield {"type": "response.output_item.added", "output_index": 0, "item": item}
        yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    kind = "refusal" if say.ending == "refusal" else "output_text"
    for piece in say.pieces:
        place = {"item_id": "msg_1", "output_index": 1, "content_index": 0}
        yield {"type": f"response.{kind}.delta", "delta": piece, **place}
    for index, (name, arguments) in enumerate(calls):
        item = {"type": "function_call", "id": f"fc_{index}", "call_id": f"call_{index}", "name": name}
        place = {"output_index": index + 2}
        yield {"type": "response.output_item.added", "item": item | {"arguments": ""}, **place}
        yield {
            "type": "response.function_call_arguments.delta",
            "item_id": item["id"],
            "delta": arguments,
            **place,
        }
    if say.ending in UNFINISHED:
        return
    response["usage"] = {
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": say.cached_tokens},
        "output_tokens": OUTPUT_TOKENS,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    response["status"] = "incomplete" if say.ending == "length" else "completed"
    if say.ending == "length":
        response["incomplete_details"] = {"reason": "max_output_tokens"}
    yield {"type": f"response.{response['status']}", "response": response}


def anthropic_events(say, calls, model):
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "content": []}
    # Unlike OpenAI's, this count leaves the cached tokens out.
    usage = {"input_tokens": INPUT_TOKENS - say.cached_tokens - say.cache_write_tokens, "output_tokens": 1}
    usage["cache_creation_input_tokens"] = say.cache_write_tokens
    usage["cache_read_input_tokens"] = say.cached_tokens
    yield {"type": "message_start", "message": message | {"usage": usage}}
    blocks = []
    if say.thought:
        signature = {"type": "signature_delta", "signature": say.thought}
        blocks.append(({"type": "thinking", "thinking": "Hmm.", "signature": ""}, [signature]))
    if say.text:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": p} for p in say.pieces]))
    for index, (name, arguments) in enumerate(calls):
        block = {"type": "tool_use", "id": f"call_{index}", "name": name, "input": {}}
        blocks.append((block, [{"type": "input_json_delta", "partial_json": arguments}]))
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    if say.ending in UNFINISHED:
        return
    reason = {"length": "max_tokens", "refusal": "refusal"}.get(
        say.ending, "tool_use" if calls else "end_turn"
    )
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": reason},
        "usage": {"output_tokens": OUTPUT_TOKENS},
    }
    yield {"type": "message_stop"}


FORMATS = {
    "/v1/chat/completions": chat_events,
    "/v1/responses": responses_events,
    "/v1/messages": anthropic_events,
}


def ask(
    config, message="Hi", *, api_key="test-key", on_text=lambda text: None, limits=None, files=None, **fields
):
    """Take one turn on a `Models` of its own."""
    request = ModelRequest(**{"messages": [Message(role="user", text=message)]} | fields)

    async def take_turn():
        models = Models()
        try:
            return await models.request(config, api_key, request, on_text, limits or Limits(), files)
        finally:
            await models.close()

    return asyncio.run(take_turn())
