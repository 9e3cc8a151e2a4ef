"""Reads the `DAGWRIGHT_` environment variables."""

from pydantic import ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from agent_nodes.errors import DagwrightError
from agent_runtime.engine.settings import Settings


class EnvironmentSettings(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix="DAGWRIGHT_", env_ignore_empty=True)


def read_settings() -> EnvironmentSettings:
    try:
        settings = EnvironmentSettings()
    except ValidationError as error:
        found = error.errors()[0]
        reason = found["msg"].removeprefix("Value error, ")
        raise DagwrightError(
            "invalid_setting", f"DAGWRIGHT_{str(found['loc'][0]).upper()}: {reason}."
        ) from None
    try:
        _ = settings.default_model
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise DagwrightError(
            "invalid_setting", f"DAGWRIGHT_MODEL or DAGWRIGHT_MODEL_BASE_URL: {reason}"
        ) from None
    return settings
