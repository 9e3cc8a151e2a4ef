from typing import Self

from pydantic import Field, model_validator

from agent_nodes.contract import NodeConfig, NodeType, Result, Step
from agent_nodes.conversation import converse
from agent_nodes.expressions import Mapping, Template
from agent_nodes.fields import PromptName
from agent_nodes.files import as_files
from agent_nodes.models import Agent, ModelChoice


class PromptNode(NodeType):
    """Send a model one message. The output is its text, or a value that is valid for `output_schema`."""

    name = "prompt"

    class Config(ModelChoice, NodeConfig):
        message: Template | None = Field(None, description="The message to send to the model.")
        prompt: PromptName | None = Field(
            None,
            description="A prompt from this workflow or the library. Fields set on the node override the "
            "prompt's.",
        )
        attachments: Mapping | None = Field(
            None, description="A file, or a list of files, to send with the message."
        )

        @model_validator(mode="after")
        def _has_a_message(self) -> Self:
            if self.message is None and self.prompt is None:
                raise ValueError('A prompt node needs a "message", or the name of a "prompt".')
            return self

    async def run(self, config: Config, step: Step) -> Result:
        layers = [step.prompt(config.prompt), config] if config.prompt else [config]
        fields = {name: value for layer in layers for name, value in layer if value is not None}
        agent = Agent().model_copy(update={name: fields.get(name) for name in ModelChoice.model_fields})
        attachments = as_files(step.evaluate(config.attachments)) if config.attachments else []
        return Result(await converse(step, agent, step.evaluate(fields["message"]), attachments=attachments))
