"""A chat's conversation as the engine sees it: what counts as a run's reply, the history, and hand-over.

The history is the conversation as the visitor saw it, and not an agent's thread. So it is the same for every
agent of the workflow, it has what a person said after a hand-over, and it has no draft that was never sent.
"""

import re
import uuid
from collections.abc import Iterator
from itertools import groupby

from agent_nodes.chat import ChatConfig, ChatMessage
from agent_nodes.contract import ERROR, TIMEOUT
from agent_nodes.expressions import Mapping
from agent_nodes.files import File, as_file
from agent_nodes.models import Message
from agent_nodes.values import Json, to_text
from agent_runtime.engine.flow import is_taken
from definitions.workflow import Node, Workflow
from resources.store.database import Connection
from resources.store.records import RunRecord, StepKey
from resources.store.run_views import read_node_steps
from resources.store.runs import read_restarts, read_run, read_steps, read_values
from resources.store.visitors import (
    ConversationRecord,
    ConversationState,
    MessageRecord,
    add_message,
    change_conversation,
    find_message,
    read_messages,
)

NOTICES: dict[ConversationState, str] = {
    "waiting": "A person has been asked to join.",
    "person": "A person has joined the conversation.",
    "agent": "The assistant is answering again.",
}
BY_A_PERSON = "(A person from our staff wrote this:)"
NO_ANSWER = "(No answer was given.)"


def chat_config(workflow: Workflow) -> ChatConfig | None:
    """Return the workflow's first chat trigger, if it has one."""
    triggers = getattr(workflow.nodes[workflow.trigger].config, "starts_on", ())
    return next((each for each in triggers if isinstance(each, ChatConfig)), None)


def answering_run(db: Connection, run_id: str) -> RunRecord:
    """Return the run whose output is the reply: the message's own or, if that failed, its latest restart."""
    run = read_run(db, run_id)
    while not run.is_open and run.status != "succeeded" and (restarts := read_restarts(db, run.id)):
        run = restarts[-1]
    return run


def as_reply(output: Json) -> ChatMessage | None:
    """Return what a visitor is shown of a run's output, or None if it is data that was not meant for one."""
    if output is None or isinstance(output, str | int | float):
        return ChatMessage(text="" if output is None else to_text(output))
    if file := as_file(output):
        return ChatMessage(text="", attachments=[file])
    if not (isinstance(output, dict) and isinstance(output.get("text"), str)):
        return None
    given = output.get("attachments")
    files = map(as_file, given if isinstance(given, list) else [given])
    return ChatMessage(text=output["text"], attachments=[file for file in files if file])


def streaming_nodes(workflow: Workflow) -> list[str]:
    """Return the nodes whose text is sure to be the reply, so that a visitor may see it as it is written.

    Such a node leads straight to an output that passes its text on. With anything in between, such as a check
    or an approval, the text might be changed or withheld.
    """
    if workflow.is_sealed:
        # A turn that ends in a tool call may speak of the hidden instructions.
        return []
    found = []
    for output in (workflow.nodes[id] for id in workflow.outputs):
        edge, *others = workflow.incoming[output.id]
        source = workflow.nodes[edge.source]
        is_direct = not (others or output.required_sources or edge.condition) and edge.value is None
        if is_direct and _writes_text(workflow, source) and _passes_on(output, source.id):
            found.append(source.id)
    return found


def has_rival_output(db: Connection, run_id: str, workflow: Workflow, node: str) -> bool:
    """Return whether a second output may yet run if this node succeeds, and so withhold its text."""
    if len(workflow.outputs) == 1:
        return False
    steps = {StepKey(step.node): step for step in read_node_steps(db, run_id)}
    reachable = {workflow.trigger}
    for edge in (edge for id in workflow.nodes for edge in workflow.outgoing[id]):
        is_failure = edge.source == node and edge.condition in (ERROR, TIMEOUT)
        if edge.source in reachable and not is_failure and is_taken(edge, steps) is not False:
            reachable.add(edge.target)
    return len(reachable.intersection(workflow.outputs)) > 1


def _writes_text(workflow: Workflow, node: Node) -> bool:
    fields = dict(node.config)
    if node.type.name == "agent":
        schema = workflow.agents[fields["agent"]].output_schema
    elif node.type.name == "prompt":
        schema = workflow.prompts[fields["prompt"]].output_schema if fields["prompt"] else None
    else:
        return False
    return schema is None and fields["output_schema"] is None


def _passes_on(output: Node, source: str) -> bool:
    if output.config.model_fields_set.isdisjoint({"value", "include", "fail"}):
        return True
    value: Mapping | None = dict(output.config)["value"]
    text = value and (value.source.get("text") if isinstance(value.source, dict) else value.source)
    path = rf"(input|nodes\.{re.escape(source)}\.output)"
    return isinstance(text, str) and bool(re.fullmatch(rf"\$\.{path}|\{{\{{\s*{path}\s*\}}\}}\s*", text))


def read_history(db: Connection, conversation_id: str, message_id: str, most: int) -> list[Message]:
    """Return what was said before a message. The roles alternate, because some models accept nothing else."""
    if (own := find_message(db, conversation_id, message_id)) is None:
        return []
    earlier = read_messages(db, conversation_id, most, before=own.number)
    history = []
    for role, group in groupby((said for row in earlier for said in _said(db, row)), lambda said: said.role):
        alike = list(group)
        files = [file for said in alike for file in said.attachments]
        history.append(Message(role=role, text="\n\n".join(said.text for said in alike), attachments=files))
    if history and history[-1].role == "user":
        history.append(Message(role="assistant", text=NO_ANSWER))
    return history[-most:]


def _said(db: Connection, row: MessageRecord) -> Iterator[Message]:
    run = answering_run(db, row.run_id) if row.run_id else None
    if row.role == "user":
        files = list(map(File.model_validate, row.attachments))
        if files and not (run and _had_no_failure(db, run)):
            # A file that a model cannot read would otherwise fail every later message too.
            names = ", ".join(file.name for file in files)
            yield Message(role="user", text=f"{row.text}\n(Attached, but not available to you: {names})")
        else:
            yield Message(role="user", text=row.text, attachments=files)
    elif row.role != "notice":
        yield Message(
            role="assistant", text=f"{BY_A_PERSON} {row.text}" if row.role == "person" else row.text
        )
    if run and (reply := as_reply(read_values(db, run.id).output)) and reply.text.strip():
        yield Message(role="assistant", text=reply.text)


def _had_no_failure(db: Connection, run: RunRecord) -> bool:
    return run.status == "succeeded" and all(step.status != "failed" for step in read_steps(db, run.id))


def move_conversation(
    db: Connection,
    conversation: ConversationRecord,
    to: ConversationState,
    now: float,
    *,
    key_id: int | None = None,
    reason: str | None = None,
) -> None:
    """Change who answers, and tell the visitor. `key_id` is the person who takes it or gives it back."""
    taken_by, reason = (key_id, conversation.reason) if to == "person" else (None, reason)
    change_conversation(db, conversation.id, now, state=to, taken_by=taken_by, reason=reason)
    notice = MessageRecord(
        id=str(uuid.uuid4()), role="notice", text=NOTICES[to], created_at=now, key_id=key_id
    )
    add_message(db, conversation, notice)
