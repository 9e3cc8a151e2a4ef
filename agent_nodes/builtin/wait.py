"""The `wait` node, which suspends its branch of a run."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from agent_nodes.contract import MAX_DURATION_SECONDS, TIMEOUT, NodeConfig, NodeType, Result, Step
from agent_nodes.errors import StepError
from agent_nodes.expressions import Mapping, Template
from agent_nodes.values import Json, as_key, to_text

SECONDS: TypeAdapter[float] = TypeAdapter(Annotated[float, Field(ge=0, le=MAX_DURATION_SECONDS)])


class WaitNode(NodeType):
    """Wait for a duration, a time or an event. The output is the input, or the event's payload."""

    name = "wait"

    class Config(NodeConfig):
        seconds: Mapping | None = Field(None, description="How long to wait.")
        until: Mapping | None = Field(
            None, description="The ISO 8601 time to wait for. If it has passed, the node does not wait."
        )
        timezone: ZoneInfo | None = Field(
            None, description="The time zone of `until`, if that has no offset."
        )
        event: Template | None = Field(
            None, description="The name of an event, or of a callback, to wait for."
        )
        key: Mapping | None = Field(None, description="Wait only for an event with this key.")
        deadline_seconds: float | None = Field(
            None,
            gt=0,
            le=MAX_DURATION_SECONDS,
            description="How long to wait for the event. After that, the outcome is `timeout`.",
        )

        @model_validator(mode="after")
        def _has_one_form(self) -> Self:
            if sum(form is not None for form in (self.seconds, self.until, self.event)) != 1:
                raise ValueError('A wait needs one of "seconds", "until" and "event".')
            if self.event is None and (self.key or self.deadline_seconds):
                raise ValueError('"key" and "deadline_seconds" go with "event".')
            if self.event and self.event.source.startswith("run."):
                raise ValueError(
                    'The "run." events start workflows. To wait for a run, use a "workflow" node.'
                )
            try:
                if self.seconds and self.seconds.is_literal:
                    _read_seconds(self.seconds.source)
                if self.until and self.until.is_literal:
                    _read_instant(self.until.source, self.timezone)
            except StepError as error:
                raise ValueError(error.message) from None
            return self

    def outcomes(self, config: Config) -> list[str]:
        return [TIMEOUT] if config.deadline_seconds else []

    async def run(self, config: Config, step: Step) -> Result:
        if config.event:
            name, key = step.evaluate(config.event), config.key and as_key(step.evaluate(config.key), "key")
            if payloads := await step.wait_for_event(name, key or None, config.deadline_seconds):
                return Result(payloads[0])
            if not step.has_edge(TIMEOUT):
                raise StepError(
                    "deadline_passed", f'No "{name}" came within {config.deadline_seconds:.15g} s.'
                )
            return Result(step.input, TIMEOUT)
        if config.seconds:
            await step.sleep(_read_seconds(step.evaluate(config.seconds)))
        elif config.until:
            await step.sleep_until(_read_instant(step.evaluate(config.until), config.timezone))
        return Result(step.input)


def _read_seconds(value: Json) -> float:
    if not isinstance(value, bool):
        with suppress(ValidationError):
            return SECONDS.validate_python(value)
    raise StepError(
        "invalid_time", f'"seconds" must be a number from 0 to 100 years, not {to_text(value):.100}.'
    )


def _read_instant(value: Json, timezone: ZoneInfo | None) -> datetime:
    try:
        instant = datetime.fromisoformat(value.strip() if isinstance(value, str) else "")
    except ValueError:
        message = f'"until" must be like 2031-01-31T09:00:00+01:00, not {to_text(value):.100}.'
        raise StepError("invalid_time", message) from None
    if instant.tzinfo is None and timezone is None:
        raise StepError("invalid_time", f'"{value}" has no offset. Add one, or give the node a "timezone".')
    return instant if instant.tzinfo else instant.replace(tzinfo=timezone)
