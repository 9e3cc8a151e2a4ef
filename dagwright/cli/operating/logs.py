"""What a server or worker prints, which is all JSON if its log is."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from agent_nodes.errors import DagwrightError
from agent_runtime.engine.settings import Settings
from dagwright.cli.terminal import BAD_INPUT, say
from dagwright.settings import EnvironmentSettings, read_settings

logger = logging.getLogger(__name__)


@contextmanager
def logging_as_set() -> Iterator[EnvironmentSettings]:
    from resources.monitoring.logs import configure_logs

    settings = read_settings()
    configure_logs(settings.log_format, settings.log_level)
    logger.setLevel(logging.INFO)
    try:
        yield settings
    except DagwrightError as error:
        if settings.log_format != "json":
            raise
        logger.error("%s", error.message, extra={"dagwright": {"error": error.code}})
        raise typer.Exit(BAD_INPUT) from None


def announce(options: Settings, text: str, style: str = "") -> None:
    if options.log_format == "json":
        logger.info("%s", text)
    else:
        say(text, style)
