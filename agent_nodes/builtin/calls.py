"""The nodes that make one call: `tool`, `workflow` (a child run) and `send` (a message)."""

from typing import Literal

from pydantic import Field

from agent_nodes.connection_contract import Outgoing
from agent_nodes.contract import NodeConfig, NodeType, Result, Step
from agent_nodes.expressions import Mapping, Template, escaped_template
from agent_nodes.fields import ConnectionName, ToolName, WorkflowName
from agent_nodes.files import as_files
from agent_nodes.values import as_names, to_text


class ToolNode(NodeType):
    """Call a tool with the input. The output is its result."""

    name = "tool"

    class Config(NodeConfig):
        tool: ToolName = Field(description="The tool to call, from this workflow or the library.")

    async def run(self, config: Config, step: Step) -> Result:
        return Result(await step.call_tool(config.tool, step.input))


class WorkflowNode(NodeType):
    """Start a child run with the input, and wait for its output."""

    name = "workflow"

    class Config(NodeConfig):
        workflow: WorkflowName = Field(description="The workflow to run.")
        version: int | None = Field(
            None,
            ge=1,
            description="The version to run. Defaults to the one that is published when the step runs.",
        )

    async def run(self, config: Config, step: Step) -> Result:
        return Result(await step.run_child(config.workflow, step.input, config.version))


class SendNode(NodeType):
    """Send an email or a chat message. By default, reply to the message that started the root run."""

    name = "send"

    class Config(NodeConfig):
        connection: ConnectionName | None = Field(
            None,
            description="The mailbox or bot to send with. Defaults to the one that started the root run.",
        )
        to: Mapping | None = Field(
            None,
            description="One or more email addresses or chat ids. Defaults to whoever started the root run.",
        )
        cc: Mapping | None = Field(None, description="Addresses or chat ids that get a copy.")
        subject: Template | None = Field(
            None, description="The email's subject. A reply defaults to the original email's subject."
        )
        text: Template | None = Field(None, description="The text to send. Defaults to the input, as text.")
        format: Literal["text", "markdown", "html"] = Field("text", description="The format of `text`.")
        attachments: Mapping | None = Field(None, description="A file, or a list of files, to attach.")

    async def run(self, config: Config, step: Step) -> Result:
        cc = step.evaluate(config.cc) if config.cc else None
        text = (
            escaped_template(config.text.source, "markup")
            if config.text and config.format == "html"
            else config.text
        )
        message = Outgoing(
            connection=config.connection,
            to=as_names(step.evaluate(config.to), "to") if config.to else [],
            cc=as_names(cc, "cc") if cc else [],
            subject=step.evaluate(config.subject) if config.subject else None,
            text=step.evaluate(text) if text else to_text(step.input),
            format=config.format,
            attachments=as_files(step.evaluate(config.attachments)) if config.attachments else [],
        )
        return Result(await step.send(message))
