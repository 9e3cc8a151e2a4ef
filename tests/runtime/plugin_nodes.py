"""Node types of a package that is not ours. `test_plugins.py` installs them by entry point."""

from pathlib import Path
from uuid import uuid4

from agent_nodes.contract import NodeConfig, NodeType, Result


class Stamp(NodeType):
    """Add a line to a file, wait a moment, and give the number of lines that the file then had."""

    name = "stamp"

    class Config(NodeConfig):
        file: str

    def outcomes(self, config):
        return ["first", "later"]

    async def run(self, config, step):
        async def stamp():
            return add_line(Path(config.file))

        lines = await step.call("stamp", config.file, stamp)
        await step.sleep(0.05)
        return Result(lines, "first" if lines == 1 else "later")


class Fickle(NodeType):
    """Make another call each time that it is entered."""

    name = "fickle"
    Config = NodeConfig

    async def run(self, config, step):
        async def nothing():
            return None

        await step.call("roll", str(uuid4()), nothing)
        await step.sleep(0.05)
        return Result("unnoticed")


class Faulty(NodeType):
    """Raise what no node should."""

    name = "faulty"
    Config = NodeConfig

    async def run(self, config, step):
        return Result(1 / 0)


def add_line(file):
    with file.open("a") as stream:
        stream.write("stamped\n")
    return len(file.read_text().splitlines())
