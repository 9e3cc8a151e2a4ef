from contextlib import suppress
from datetime import datetime
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from agent_nodes.contract import NodeConfig, NodeType, Result
from agent_nodes.errors import StepError
from agent_nodes.expressions import Mapping
from agent_nodes.step import Step
from agent_nodes.values import Json, to_text

LONGEST_SECONDS = 100 * 365 * 86_400
SECONDS: TypeAdapter[float] = TypeAdapter(Annotated[float, Field(ge=0, le=LONGEST_SECONDS)])


class WaitNode(NodeType):
    """Hold the run for a while or until an instant, then pass the input on."""

    name = "wait"

    class Config(NodeConfig):
        seconds: Mapping | None = Field(None, description="How long to wait.")
        until: Mapping | None = Field(None, description="An ISO 8601 instant; one in the past does not wait.")
        timezone: ZoneInfo | None = Field(None, description="The zone of an `until` without an offset.")

        @model_validator(mode="after")
        def _has_one_form(self) -> Self:
            if (self.seconds is None) == (self.until is None):
                raise ValueError('A wait needs either "seconds" or "until".')
            try:
                if self.seconds and self.seconds.is_literal:
                    _duration(self.seconds.source)
                if self.until and self.until.is_literal:
                    _instant(self.until.source, self.timezone)
            except StepError as error:
                raise ValueError(error.message) from None
            return self

    async def run(self, config: Config, step: Step) -> Result:
        if config.seconds:
            await step.sleep(_duration(step.evaluate(config.seconds)))
        elif config.until:
            await step.sleep_until(_instant(step.evaluate(config.until), config.timezone))
        return Result(step.input)


def _duration(value: Json) -> float:
    if not isinstance(value, bool):
        with suppress(ValidationError):
            return SECONDS.validate_python(value)
    raise StepError(
        "invalid_time", f'"seconds" must be a number from 0 to 100 years, not {to_text(value):.100}.'
    )


def _instant(value: Json, timezone: ZoneInfo | None) -> datetime:
    try:
        instant = datetime.fromisoformat(value.strip() if isinstance(value, str) else "")
    except ValueError:
        message = f'"until" must be like 2031-01-31T09:00:00+01:00, not {to_text(value):.100}.'
        raise StepError("invalid_time", message) from None
    if instant.tzinfo is None and timezone is None:
        raise StepError("invalid_time", f'"{value}" has no offset. Add one, or give the node a "timezone".')
    return instant if instant.tzinfo else instant.replace(tzinfo=timezone)
