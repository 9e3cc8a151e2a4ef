"""The calls that code can await. Each gives the result that the node for the same job gives.

The arguments come from the sandbox, and so are validated like a config. Unlike in a config, text is never a
template.
"""

from abc import abstractmethod
from typing import Annotated, Any

from pydantic import Field, StringConstraints, ValidationError

from agent_nodes.code import Program
from agent_nodes.contract import MAX_DURATION_SECONDS, Question, Step
from agent_nodes.conversation import converse
from agent_nodes.errors import StepError, did_you_mean
from agent_nodes.expressions import Expression
from agent_nodes.fields import ModelName, Outcome, Strict, WorkflowName
from agent_nodes.files import Reading, as_files, one_file
from agent_nodes.limits import Limits
from agent_nodes.models import Agent
from agent_nodes.schemas import JsonSchema
from agent_nodes.values import Json, as_names

FileName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=255)]


class _Call(Strict):
    @abstractmethod
    async def make(self, step: Step, program: Program) -> Json: ...


class _CallTool(_Call):
    name: str
    input: Json

    async def make(self, step: Step, program: Program) -> Json:
        # The step can call every tool of the workflow, but the code may use only its own.
        if self.name not in program.tools:
            hint = did_you_mean(self.name, program.tools)
            raise StepError("unknown_tool", f'"{self.name:.140}" is not in the code\'s "tools".{hint}')
        return await step.call_tool(self.name, self.input)


class _RunWorkflow(_Call):
    name: WorkflowName
    input: Json

    async def make(self, step: Step, program: Program) -> Json:
        return await step.run_child(self.name, self.input)


class _Text(Expression[str]):
    """Takes the place of a template, and gives its text unchanged."""

    def __init__(self, source: str) -> None:
        self.source, self.references = source, frozenset()

    def evaluate(self, scope: dict[str, Json], limits: Limits) -> str:
        return str(self.source)


class _Prompt(_Call):
    message: str
    model: ModelName | None = None
    instructions: str | None = None
    output_schema: JsonSchema | None = None
    temperature: float | None = Field(None, ge=0)
    max_tokens: int | None = Field(None, ge=1)
    attachments: Json = None

    async def make(self, step: Step, program: Program) -> Json:
        agent = Agent(model=self.model, temperature=self.temperature, max_tokens=self.max_tokens)
        if self.instructions:
            agent = agent.model_copy(update={"instructions": _Text(self.instructions)})
        files = as_files(self.attachments)
        return await converse(step, agent, self.message, output_schema=self.output_schema, attachments=files)


class _Ask(_Call):
    question: str
    outcomes: list[Outcome] = Field(min_length=1)
    by: Json = None
    fields: JsonSchema | None = None
    values: dict[str, Any] = Field(default_factory=dict)
    deadline_seconds: float | None = Field(None, gt=0, le=MAX_DURATION_SECONDS)

    async def make(self, step: Step, program: Program) -> Json:
        question = Question(
            text=self.question,
            outcomes=list(dict.fromkeys(self.outcomes)),
            names=as_names(self.by, "by") if "by" in self.model_fields_set else [],
            form=self.fields,
            values=self.values,
            deadline_seconds=self.deadline_seconds,
            fails_at_deadline=self.deadline_seconds is not None,
        )
        if (answer := await step.ask(question)) is None:
            raise StepError("deadline_passed", f"Nobody answered within {self.deadline_seconds:.15g} s.")
        return answer.model_dump() | {"input": step.input}


class _Sleep(_Call):
    seconds: float = Field(ge=0, le=MAX_DURATION_SECONDS)

    async def make(self, step: Step, program: Program) -> Json:
        await step.sleep(self.seconds)


class _ReadFile(Reading, _Call):
    file: Json

    async def make(self, step: Step, program: Program) -> Json:
        reading = Reading.model_validate(self.model_dump(exclude={"file"}, by_alias=True))
        return await step.read_file(one_file(self.file), reading)


class _WriteFile(_Call):
    name: FileName
    value: Json
    columns: list[str] | None = Field(None, min_length=1)

    async def make(self, step: Step, program: Program) -> Json:
        return (await step.write_file(self.name, self.value, self.columns)).model_dump()


class _ReadBytes(_Call):
    """This and `_WriteBytes` need no journal: files are stored by hash, so a replay gets the same."""

    file: Json

    async def make(self, step: Step, program: Program) -> bytes:
        return await step.files.read(one_file(self.file))


class _WriteBytes(_Call):
    name: FileName
    data: bytes

    async def make(self, step: Step, program: Program) -> Json:
        return (await step.files.put(self.data, self.name, "")).model_dump()


CALLS: dict[str, type[_Call]] = {
    "call_tool": _CallTool,
    "run_workflow": _RunWorkflow,
    "prompt": _Prompt,
    "ask": _Ask,
    "sleep": _Sleep,
    "read_file": _ReadFile,
    "write_file": _WriteFile,
    "read_bytes": _ReadBytes,
    "write_bytes": _WriteBytes,
}


async def make_call(step: Step, program: Program, function: str, arguments: Json) -> Json:
    if function not in CALLS:
        raise StepError("code_error", f"There is no function {function:.100}().")
    try:
        call = CALLS[function].model_validate(arguments)
    except ValidationError as error:
        fault = error.errors()[0]
        name = ".".join(map(str, fault["loc"]))
        reason = fault["msg"].removeprefix("Value error, ").rstrip(".")
        if fault["type"] == "extra_forbidden":
            reason = f"It takes {', '.join(CALLS[function].model_fields)}"
        what = f'its "{name:.100}"' if name else "its arguments"
        raise StepError("invalid_input", f"{function}() cannot use {what}. {reason}.") from None
    return await call.make(step, program)
