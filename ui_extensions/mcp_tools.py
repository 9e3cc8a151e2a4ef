"""The MCP server's own tools. Each is the model of its arguments, and its docstring is its description."""

import json
from abc import abstractmethod
from asyncio import to_thread
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, Self

from pydantic import Field, ValidationError

from agent_nodes.api_types import Problem, RunStatus
from agent_nodes.errors import DagwrightError, NotFoundError
from agent_nodes.fields import Strict
from agent_nodes.values import Json
from agent_runtime.engine.app_context import AppContext
from agent_runtime.services.runs import list_runs
from agent_runtime.services.workflows.publishing import check_workflow
from definitions.problems import InvalidWorkflowError, dotted
from definitions.reader import Source, read_source
from definitions.schema import workflow_schema
from resources.access import Capability, Key
from ui_extensions.routes.runs import settled_run

MANUAL = Path(__file__).with_name("manual")
"""A link to docs/, which the wheel holds as a copy."""


class OwnTool(Strict):
    needs: ClassVar[tuple[Capability, ...]] = ()
    """One of these, as for the route that does the same."""

    @classmethod
    def parse(cls, arguments: dict[str, Json]) -> Self:
        try:
            return cls.model_validate(arguments)
        except ValidationError as error:
            wrong = "; ".join(f"{dotted(found['loc'])}: {found['msg']}" for found in error.errors())
            raise DagwrightError("invalid_input", wrong) from None

    @abstractmethod
    async def answer(self, app: AppContext, key: Key) -> Json: ...


class ReadFormat(OwnTool):
    """Read how a workflow is written and run. Begin with no page, then read the pages that it links to."""

    page: str = Field("agent_systems.md", description="A page of the manual, such as expressions.md.")

    async def answer(self, app: AppContext, key: Key) -> Json:
        return await to_thread(self._read)

    def _read(self) -> str:
        pages = {path.name: path for path in sorted(MANUAL.rglob("*.md"))}
        # File names are unique across the manual's folders, so a link's folder and heading are ignored.
        link = PurePosixPath(self.page.partition("#")[0])
        if (name := f"{link.name.removesuffix('.md')}.md") not in pages:
            raise NotFoundError("page", self.page, pages)
        others = ", ".join(other for other in pages if other != name)
        more = f"Other pages for read_format: {others}. For the JSON Schema, call read_schema."
        return f"{pages[name].read_text(encoding='utf-8')}\n---\n{more}\n"


class ReadSchema(OwnTool):
    """Read the JSON Schema of a workflow file, with every node type that is installed. It is long."""

    async def answer(self, app: AppContext, key: Key) -> Json:
        return json.dumps(await to_thread(workflow_schema), ensure_ascii=False, separators=(",", ":"))


class ValidateWorkflow(OwnTool):
    """Check a workflow's definition, and get every problem at once. Nothing is stored or run."""

    needs = ("read", "workflows")

    definition: str | dict[str, Any] = Field(description="YAML or JSON text, or the object itself.")

    async def answer(self, app: AppContext, key: Key) -> Json:
        problems = await to_thread(self._problems, app, key)
        return {
            "valid": all(problem.severity != "error" for problem in problems),
            "problems": [problem.model_dump(exclude_none=True) for problem in problems],
        }

    def _problems(self, app: AppContext, key: Key) -> list[Problem]:
        try:
            if isinstance(self.definition, str):
                source = read_source(self.definition.encode(), app.settings)
            else:
                source = Source.of(self.definition)
            # Publishing takes the name from the address, so a definition need not have one.
            has_name = isinstance(source.document, dict) and "name" in source.document
            checked = check_workflow(app, key, source, name=None if has_name else "unnamed")
        except InvalidWorkflowError as error:
            return list(error.problems)
        except DagwrightError as error:
            return [Problem(code=error.code, message=error.message)]
        return checked.warnings


class ListRuns(OwnTool):
    """List runs, newest first."""

    needs = ("read",)

    workflow: str | None = None
    status: RunStatus | None = None
    cursor: str | None = Field(None, description="The `next` of the page before.")
    limit: int = Field(20, ge=1, le=100)

    async def answer(self, app: AppContext, key: Key) -> Json:
        return (await to_thread(list_runs, app, key, **self.model_dump())).model_dump(mode="json")


class ReadRun(OwnTool):
    """Read a run's status, input, and output or error."""

    needs = ("read", "runs")

    run_id: str
    steps: bool = Field(False, description="Also give each step, with its input and output.")
    wait_seconds: float = Field(
        0, ge=0, le=300, description="How long to wait for it to end, or to need a decision."
    )

    async def answer(self, app: AppContext, key: Key) -> Json:
        run = await settled_run(app, key, self.run_id, self.wait_seconds)
        return run.model_dump(mode="json", exclude=None if self.steps else {"steps"})


OWN_TOOLS: dict[str, type[OwnTool]] = {
    "read_format": ReadFormat,
    "read_schema": ReadSchema,
    "validate_workflow": ValidateWorkflow,
    "list_runs": ListRuns,
    "read_run": ReadRun,
}
