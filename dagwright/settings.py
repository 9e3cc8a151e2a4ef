"""Reads the `DAGWRIGHT_` environment variables."""

import os

from pydantic import ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from agent_nodes.errors import DagwrightError
from agent_runtime.options import Options

NOT_SUPPORTED = ("DAGWRIGHT_DATABASE_URL", "DAGWRIGHT_BROKER_URL")


class Settings(BaseSettings, Options):
    model_config = SettingsConfigDict(env_prefix="DAGWRIGHT_", env_ignore_empty=True)


def read_settings() -> Settings:
    for name in NOT_SUPPORTED:
        if os.environ.get(name):
            raise DagwrightError(
                "invalid_setting", f"{name} is set, but this version keeps its state in SQLite only."
            )
    try:
        settings = Settings()
    except ValidationError as error:
        found = error.errors()[0]
        raise DagwrightError(
            "invalid_setting", f"DAGWRIGHT_{str(found['loc'][0]).upper()}: {found['msg']}."
        ) from None
    try:
        _ = settings.default_model
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise DagwrightError(
            "invalid_setting", f"DAGWRIGHT_MODEL or DAGWRIGHT_MODEL_BASE_URL: {reason}"
        ) from None
    return settings
