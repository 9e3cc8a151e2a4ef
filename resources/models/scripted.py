"""The provider that replays given replies. It keeps no position, since runs are concurrent and restart."""

import json
from collections.abc import Callable

from agent_nodes.errors import StepError
from agent_nodes.limits import Limits
from agent_nodes.messages import Message, ModelReply, ModelRequest, ToolCall
from agent_nodes.values import to_text
from resources.models.config import SCRIPTED, ModelConfig, ScriptedReply
from resources.models.replies import judge


def reply(
    config: ModelConfig, request: ModelRequest, on_text: Callable[[str], None], limits: Limits
) -> ModelReply:
    last = request.messages[-1].text
    entry = next((entry for entry in config.replies if entry.when is None or entry.when in last), None)
    if entry is None:
        raise StepError(
            "model_not_configured",
            f'The scripted model "{request.model}" has no reply to "{last:.200}". '
            'Add one to its "replies", with a "when" that this message contains or with none.',
        )
    calls = [
        ToolCall(id=f"call_{len(request.messages)}_{index}", tool=call.tool, input=call.input)
        for index, call in enumerate(entry.tool_calls)
    ]
    message = Message(role="assistant", text=_text(entry, request), tool_calls=calls)
    if message.text:
        on_text(message.text)
    return judge(ModelReply(message=message, model=SCRIPTED, scripted=True), request, limits)


def _text(entry: ScriptedReply, request: ModelRequest) -> str:
    if entry.text is not None or entry.tool_calls:
        return entry.text or ""
    if request.output_schema is None:
        return to_text(entry.output)
    return json.dumps(entry.output, ensure_ascii=False)
