"""A trigger kind as a plugin would bring it: it starts a run for each line that is added to a file."""

from asyncio import to_thread
from pathlib import Path

from agent_nodes.errors import StepError
from agent_nodes.trigger_contract import Arrival, TriggerConfig, TriggerKind


class LinesTrigger(TriggerKind):
    name = "lines"

    class Config(TriggerConfig):
        path: Path

    async def poll(self, feed):
        try:
            lines = (await to_thread(feed.config.path.read_text)).splitlines()
        except FileNotFoundError:
            raise StepError("no_file", "The file is gone.") from None
        new = list(enumerate(lines))[feed.cursor or 0 :]
        await feed.deliver([Arrival(str(number), line) for number, line in new], len(lines))
        return 0.1
