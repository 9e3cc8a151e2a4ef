"""The log of a server or worker, as text or as JSON lines.

The engine sets `current_run` and `current_step`, so a JSON line names its run and step even if a library
logged it. Both formats hide the parts of a URL that grant access, such as a webhook's token.
"""

import json
import logging
import re
import sys
import threading
from collections.abc import Sequence
from contextvars import ContextVar
from datetime import UTC, datetime

from resources.monitoring import TypedStep
from resources.store.records import CallRecord, RunRecord, StepRecord

logger = logging.getLogger(__name__)

current_run = ContextVar[str | None]("current_run", default=None)
current_step = ContextVar[StepRecord | None]("current_step", default=None)

TEXT_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"
# Only these may log below WARNING. At lower levels, libraries log the URLs that they call and serve.
OWN_LOGGERS = ("agent_nodes", "agent_runtime", "dagwright", "resources", "sensors", "ui_extensions")
SECRET_IN_URL = re.compile(
    r"""(/api/hooks/(?:runs/)?|/answer/|[?&]ticket=|/bot(?=\d+(?::|%3A)))[^\s"'/&]+"""
    r"""|(://)[^\s"'/@]+(?=@)"""
)


def _hide_url_secrets(text: str) -> str:
    return SECRET_IN_URL.sub(r"\1\2[hidden]", text)


class TextLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _hide_url_secrets(super().format(record))


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        step = current_step.get()
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _hide_url_secrets(record.getMessage()),
            "run_id": current_run.get(),
            "step": step and step.node,
            "item": step and step.item,
            **getattr(record, "dagwright", {}),
        }
        if record.exc_info:
            line["exception"] = _hide_url_secrets(self.formatException(record.exc_info))
        return json.dumps({name: value for name, value in line.items() if value is not None})


def configure_logs(log_format: str, level: str) -> None:
    """Send this process's logs, warnings and uncaught exceptions to standard error, in one format."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines() if log_format == "json" else TextLines(TEXT_FORMAT))
    threshold = logging.getLevelNamesMapping()[level.upper()]
    logging.basicConfig(handlers=[handler], level=max(threshold, logging.WARNING), force=True)
    for name in OWN_LOGGERS:
        logging.getLogger(name).setLevel(threshold)
    logging.captureWarnings(True)
    sys.excepthook = lambda *raised: logger.critical("The process failed", exc_info=raised)
    threading.excepthook = lambda raised: logger.error("A thread failed", exc_info=raised.exc_value)


class ProgressLog:
    """Logs the end of each step and run. It logs an error's code only, as the message may quote a value."""

    def work_ended(self, run_id: str, steps: Sequence[TypedStep], calls: Sequence[CallRecord]) -> None:
        for _, step in steps:
            fields = {"run_id": run_id, "step": step.node, "item": step.item, **_outcome(step)}
            logger.info("Step %s of run %s: %s", step.key, run_id, step.status, extra={"dagwright": fields})

    def run_ended(self, run: RunRecord) -> None:
        fields = {"run_id": run.id, **_outcome(run)}
        logger.info("Run %s: %s", run.id, run.status, extra={"dagwright": fields})


def _outcome(ended: RunRecord | StepRecord) -> dict[str, object]:
    return {"status": ended.status, "error": ended.error and ended.error["code"]}
