"""What a sealed copy's runs may tell. Errors are sealed as they arise, so no reader has to know of it."""

from agent_nodes.contract import NodeConfig
from agent_nodes.errors import OUTCOME_UNKNOWN, REFUSALS, StepError
from agent_nodes.reach import Reach
from resources.models.config import ModelConfig

# Their messages quote nothing of a definition but names, and tell the subscriber what to mend.
TOLD = REFUSALS | {
    *("missing_secret", "missing_connection", "invalid_connection", "model_not_configured", "sealed_model"),
    *("forbidden_host", "forbidden_address", "unapproved_host", "deadline_passed", "no_quorum"),
}
SHOWN_EVENTS = ("run", "step", "decision")
"""A logged line or a turn's text may quote the definition."""
KEPT_DETAILS = ("status", "item", "child_run_id", "measure", OUTCOME_UNKNOWN)


def sealed_error(error: StepError, config: NodeConfig | None = None) -> StepError:
    """Keep the code, on which error edges depend, and drop a message that may quote a template."""
    meant = getattr(config, "fail", None)
    if error.code in TOLD or (meant and meant.code == error.code):
        return error
    # What a server answered is what the step produced, as it is when the status is 200.
    kept = (*KEPT_DETAILS, "body") if error.code == "http_error" else KEPT_DETAILS
    return StepError(
        error.code,
        f'It failed with "{error.code}". The workflow is sealed, so the details are hidden.',
        retryable=error.retryable,
        retry_after_seconds=error.retry_after_seconds,
        details={name: value for name, value in error.details.items() if name in kept},
    )


def may_see_sealed_prompts(config: ModelConfig, reach: Reach) -> bool:
    """Whoever runs a model's server reads the prompts, and a script's `when` can spell them out."""
    return not (reach.is_confined and (config.base_url or config.is_scripted))


def check_model(name: str, config: ModelConfig, reach: Reach) -> None:
    if not may_see_sealed_prompts(config, reach):
        raise StepError(
            "sealed_model",
            f'A sealed workflow cannot use the model "{name}", which is scripted or on a server of your '
            "choice. Give that name to a provider's model.",
        )
