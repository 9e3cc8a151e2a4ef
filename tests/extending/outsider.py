"""A plugin that uses what docs/reference/plugins.md promises and its tutorial does not show."""

import asyncio

from pydantic import SecretStr

import dagwright as dw


class Errand(dw.NodeType):
    name = "errand"

    class Config(dw.NodeConfig):
        model: dw.ModelName = dw.ModelName("default")
        tool: dw.ToolName
        workflow: dw.WorkflowName
        connection: dw.ConnectionName
        topic: dw.Mapping

    async def run(self, config, step):
        asked = dw.Message(role="user", text=step.evaluate(config.topic))
        reply = await step.call_model(dw.ModelRequest(model=config.model, messages=[asked]))
        answer = await step.ask(dw.Question(text=reply.output, outcomes=["go"]))
        missed = await step.wait_for_event("never", None, 0.01)
        sent = await step.send(dw.Outgoing(connection=config.connection, to=["ada"], text=answer.outcome))
        both = await step.parallel(
            [
                lambda branch: branch.call_tool(config.tool, {"to": "Lin"}),
                lambda branch: branch.run_child(config.workflow, "down"),
            ]
        )
        return dw.Result([reply.output, missed, sent, *both])


class Echo(dw.ToolKind):
    name = "echo"

    class Config(dw.ToolConfig):
        connection: dw.ConnectionName
        text: dw.Template

    async def call(self, config, context):
        return [context.input, context.evaluate(config.text), context.connection.recall()]


class Pager(dw.ConnectionKind):
    name = "pager"

    class Config(dw.ConnectionConfig):
        token: SecretStr

    async def test(self, connection):
        return "It rings."

    async def send(self, connection, message):
        if message.to == ["nobody"]:
            await asyncio.Event().wait()
        await connection.remember({"last": message.text})
        return {"paged": message.to}
