"""What a test file may hold."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AwareDatetime, ConfigDict, Field, model_validator

from agent_nodes.contract import MAX_DURATION_SECONDS
from agent_nodes.fields import Outcome, Strict
from agent_nodes.values import Json
from dagwright.testing.matching import check_pattern
from resources.models.config import ScriptedReply

LARGEST_COUNT = 2**31

Seconds = Annotated[float, Field(ge=0, le=MAX_DURATION_SECONDS)]
Pattern = Annotated[Any, AfterValidator(check_pattern)]


class GivenError(Strict):
    model_config = ConfigDict(extra="allow")

    code: str
    message: str = "The test gave this error."


class GivenResult(Strict):
    output: Any = None
    outcome: Outcome | None = None
    error: GivenError | None = None
    never_ends: bool = False
    assigned: dict[str, Any] = Field(default_factory=dict)
    after_seconds: Seconds = 0

    @model_validator(mode="after")
    def _ends_in_one_way(self) -> Self:
        if ("output" in self.model_fields_set) + (self.error is not None) + self.never_ends != 1:
            raise ValueError('A stand-in needs one of "output", "error" and "never_ends: true".')
        return self


class ToolResult(Strict):
    when: Pattern = Field(default_factory=lambda: {"$any": True})
    times: int | None = Field(None, ge=1, lt=LARGEST_COUNT)
    output: Any = None
    error: GivenError | None = None
    retryable: bool = True

    @model_validator(mode="after")
    def _ends_in_one_way(self) -> Self:
        if ("output" in self.model_fields_set) == (self.error is not None):
            raise ValueError('A tool\'s result needs either "output" or "error".')
        return self


class GivenAnswer(Strict):
    outcome: Outcome | None = None
    comment: str | None = None
    fields: dict[str, Any] = Field(default_factory=dict)
    by: str | None = None
    after_seconds: Seconds = 0
    let_deadline_pass: bool = False

    @model_validator(mode="after")
    def _answers_or_does_not(self) -> Self:
        if self.let_deadline_pass == (self.outcome is not None):
            raise ValueError('An answer needs either "outcome" or "let_deadline_pass: true".')
        return self


class ExpectedError(Strict):
    """Other fields, such as the `status` of an `http_error`, are compared too."""

    model_config = ConfigDict(extra="allow")

    code: Pattern = None
    message: Pattern = None
    node: str | None = None


class ExpectedStep(Strict):
    """Only the fields that are written are compared, in this order."""

    input: Pattern = None
    status: Literal["succeeded", "failed", "skipped", "cancelled", "waiting"] | None = None
    error: ExpectedError | None = None
    attempts: int | None = None
    outcome: Outcome | None = None
    output: Pattern = None
    assigned: Pattern = None


class Expected(Strict):
    path: list[str] | None = None
    status: Literal["succeeded", "failed", "waiting", "expired"] | None = None
    output: Pattern = None
    error: ExpectedError | None = None
    steps: dict[str, ExpectedStep] = Field(default_factory=dict)

    @property
    def final_status(self) -> str:
        return self.status or ("failed" if self.error else "succeeded")


class GivenRun(Strict):
    """What expressions see as `run`."""

    id: str | None = Field(None, min_length=1, max_length=200)
    started_at: AwareDatetime | None = None
    started_via: str = "manual"


class Case(Strict):
    name: str | None = None
    workflow: str | None = Field(None, min_length=1)
    run: GivenRun = GivenRun()
    input: Any = Field(default_factory=dict)
    variables: dict[str, Any] = Field(default_factory=dict)
    stand_ins: dict[str, GivenResult] = Field(default_factory=dict)
    replies: list[ScriptedReply] = Field(default_factory=list)
    tools: dict[str, ToolResult | list[ToolResult]] = Field(default_factory=dict)
    answers: dict[str, Outcome | GivenAnswer | list[Outcome | GivenAnswer]] = Field(default_factory=dict)
    expect: Expected = Expected()

    def over(self, shared: "Case") -> "Case":
        """Return this case, with what it leaves out taken from the top of its file."""
        own = written(self)
        merged = {
            name: getattr(shared, name) | getattr(self, name)
            for name in ("variables", "stand_ins", "tools", "answers")
        }
        merged["replies"] = [*self.replies, *shared.replies]
        merged["expect"] = shared.expect.model_copy(update=written(self.expect))
        inherited = {name: value for name, value in written(shared).items() if name in Case.model_fields}
        return Case.model_construct(**inherited | own | merged)


class CaseFile(Case):
    cases: list[Case] | None = Field(None, min_length=1)


def written(model: Strict) -> dict[str, Json]:
    """Return the fields that the file gives, since an expected `null` differs from no expectation."""
    return {name: value for name, value in model if name in model.model_fields_set}
