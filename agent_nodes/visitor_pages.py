"""The fields of every trigger that has a page for visitors, such as a chat: who may use it, and how much."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from agent_nodes.fields import Strict
from agent_nodes.reach import plain_host
from agent_nodes.trigger_contract import TriggerConfig

PAGE_KINDS = ("chat", "form")
ANY_ORIGIN = "*"
STRANGERS_CHARACTERS = 10_000

_ORIGIN = re.compile(r"(https?://)(\*\.)?([^/:*]+)(:[0-9]{1,5})?/?", re.IGNORECASE)


def _parse_origin(written: str) -> str:
    """Return the origin as browsers write it. It goes into a header, so nothing else may pass."""
    if written == ANY_ORIGIN:
        return written
    if (parts := _ORIGIN.fullmatch(written.strip())) and re.fullmatch(
        r"[a-z0-9-]+(\.[a-z0-9-]+)*", host := plain_host(parts[3])
    ):
        return f"{parts[1].lower()}{parts[2] or ''}{host}{parts[4] or ''}"
    raise ValueError(
        f'"{written}" is not an origin. Write it as https://example.com or https://*.example.com, '
        "without a path."
    )


class PageLimits(Strict):
    """How much a page takes in any 24 hours. Runs and uploads are counted separately."""

    per_visitor: int = Field(50, ge=1, description="From one browser, or one member.")
    per_address: int = Field(100, ge=1, description="From one IP address, whatever its browsers.")
    per_day: int = Field(500, ge=1, description="From all visitors together.")
    calls_per_day: int = Field(
        5_000, ge=1, description="The model turns and tool calls of all visitors' runs together."
    )
    file_megabytes: float = Field(10, gt=0, le=10_000, description="The size of one upload.")
    upload_megabytes_per_day: float = Field(
        200, gt=0, le=10_000_000, description="The size of all visitors' uploads together."
    )


class PageConfig(TriggerConfig):
    title: str | None = Field(None, description="The page's heading. Defaults to the workflow's name.")
    access: Literal["members", "anyone"] = Field(
        "members", description="Who may use the page: signed-in members, or anyone with its link."
    )
    allowed_origins: list[Annotated[str, AfterValidator(_parse_origin)]] = Field(
        default_factory=list,
        max_length=50,
        description="The sites that may embed the page, such as https://example.com.",
    )
    limits: PageLimits | None = Field(
        None, description="Replaces the default limits. A page for members has none unless this is set."
    )

    @model_validator(mode="after")
    def _members_are_not_framed_by_any_site(self) -> Self:
        if self.access == "members" and ANY_ORIGIN in self.allowed_origins:
            raise ValueError('"*" in "allowed_origins" needs "access: anyone". List the sites instead.')
        return self

    @property
    def limits_in_force(self) -> PageLimits | None:
        return self.limits or (PageLimits() if self.access == "anyone" else None)

    @property
    def takes_uploads(self) -> bool:
        return True


class FormConfig(PageConfig):
    introduction: str | None = Field(None, description="Markdown to show above the form.")
    max_characters: int | None = Field(
        None,
        ge=1,
        description="The length of all fields of a form, or of an answer, together. "
        f"By default {STRANGERS_CHARACTERS:,} for anyone, and no limit for members.",
    )

    @property
    def characters_in_force(self) -> int | None:
        return self.max_characters or (STRANGERS_CHARACTERS if self.access == "anyone" else None)
