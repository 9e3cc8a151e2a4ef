"""The nodes that turn a file into data, and data into a file: `read_file` and `write_file`."""

from pydantic import Field

from agent_nodes.contract import NodeConfig, NodeType, Result, Step
from agent_nodes.expressions import Mapping, Template
from agent_nodes.files import Reading, ReadingOptions, one_file
from agent_nodes.values import as_key, to_text


class _Source(NodeConfig):
    file: Mapping | None = Field(None, description="The file to read. Defaults to the input.")


class ReadFileNode(NodeType):
    """Read a spreadsheet as a list of objects, or a document as text."""

    name = "read_file"

    class Config(ReadingOptions, _Source):
        sheet: Mapping | None = Field(None, description="The sheet's name, if the workbook has several.")

    async def run(self, config: Config, step: Step) -> Result:
        file = one_file(step.evaluate(config.file) if config.file else step.input)
        options = config.model_dump(include=set(ReadingOptions.model_fields), by_alias=True)
        sheet = step.evaluate(config.sheet) if config.sheet else None
        reading = Reading(**options, sheet=None if sheet is None else to_text(sheet))
        return Result(await step.read_file(file, reading))


class WriteFileNode(NodeType):
    """Make a CSV, Excel, JSON or text file from a value. The output is the file."""

    name = "write_file"

    class Config(NodeConfig):
        name: Template = Field(description="The file's name. Its extension chooses the format.")
        value: Mapping | None = Field(
            None,
            description="What to write. Defaults to the input. A table is a list of objects, and an object "
            "of such lists makes one Excel sheet for each.",
        )
        columns: list[str] | None = Field(
            None, min_length=1, description="A table's columns, in order. Defaults to every key of its rows."
        )

    async def run(self, config: Config, step: Step) -> Result:
        name = as_key(step.evaluate(config.name), "name").strip()
        value = step.evaluate(config.value) if config.value else step.input
        return Result((await step.write_file(name, value, config.columns)).model_dump())
