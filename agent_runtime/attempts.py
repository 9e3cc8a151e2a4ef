"""Working on one step: its attempts, their timeout, and the pauses between them."""

import asyncio
import logging
import time

from agent_nodes.contract import NodeConfig, Result, node_type
from agent_nodes.errors import StepError
from agent_nodes.values import check_value
from agent_runtime.context import JournaledStep, Mapper
from agent_runtime.execution import Execution
from agent_runtime.replay import Replay, Stopped, Suspended
from resources.store.records import TIMER, StepKey, StepRecord

logger = logging.getLogger(__name__)

RETRY = "retry"
LONGEST_RETRY_DELAY_SECONDS = 86_400


def begin_node(execution: Execution, node: str) -> StepRecord:
    """Give the node its step. If its input cannot be put together, the step has already failed."""
    step = begin(execution, execution.journal.add_step(StepKey(node)))
    try:
        step.input = execution.scopes.input_for(step, execution.limits)
    except StepError as error:
        fail(execution, step, error)
    return step


def begin(execution: Execution, step: StepRecord) -> StepRecord:
    """Begin the step's next attempt."""
    step.attempts += 1
    step.error, step.busy_seconds = None, 0
    step.started_at = step.started_at or execution.engine.clock()
    execution.journal.move_step(step, "running")
    return step


async def work_on(execution: Execution, step: StepRecord, mapper: Mapper) -> None:
    """Enter an open step, and return when it has ended or must wait."""
    config = execution.config_of(step)
    try:
        while step.is_open:
            replay = Replay(execution, step)
            _resume(replay)
            try:
                await _attempt(replay, config, JournaledStep(replay, mapper))
            except StepError as error:
                _after_failure(replay, config, error)
            except Exception as error:
                logger.exception("Node %s of run %s raised an unexpected error", step.node, execution.run.id)
                _after_failure(replay, config, StepError("node_error", f"{type(error).__name__}: {error}"))
    except Suspended:
        execution.journal.move_step(step, "waiting")
        execution.look_again()
    except Stopped:
        execution.journal.save_step(step)


def _resume(replay: Replay) -> None:
    execution, step = replay.execution, replay.step
    if pause := execution.journal.calls[step.key].get(RETRY):
        if pause.due_at and pause.due_at > execution.engine.clock():
            raise Suspended
        pause.discarded = True
        replay.succeed(pause, None)
        begin(execution, step)
    elif step.status == "waiting":
        execution.journal.move_step(step, "running")


async def _attempt(replay: Replay, config: NodeConfig, context: JournaledStep) -> None:
    execution, step = replay.execution, replay.step
    result = await _within_timeout(step, config, context)
    if result.output is not step.input:
        check_value(result.output, "The output", execution.limits)
    assigned = {
        str(name): context.evaluate(value, output=result.output) for name, value in config.set.items()
    }
    if assigned:
        check_value(assigned, 'The value of "set"', execution.limits)
    if execution.journal.move_step(step, "succeeded"):
        step.output, step.outcome, step.assigned = result.output, result.outcome, assigned or None
        execution.scopes.assign(step)


async def _within_timeout(step: StepRecord, config: NodeConfig, context: JournaledStep) -> Result:
    allowed = config.timeout_seconds
    began = time.monotonic()
    try:
        async with asyncio.timeout(allowed and allowed - step.busy_seconds) as timeout:
            return await node_type(config.type).run(config, context)
    except TimeoutError:
        if not timeout.expired():
            raise
        raise StepError("timeout", f"The attempt took longer than {allowed:g} s.", retryable=True) from None
    finally:
        step.busy_seconds += time.monotonic() - began


def _after_failure(replay: Replay, config: NodeConfig, error: StepError) -> None:
    execution, step = replay.execution, replay.step
    execution.withdraw(step)
    replay.discard_failed(error)
    if not error.retryable or step.attempts >= config.max_attempts or execution.failure:
        fail(execution, step, error)
        return
    delay_seconds = max(_backoff_seconds(config, step.attempts), error.retry_after_seconds or 0)
    step.error = error.to_json()
    message = f"Attempt {step.attempts} failed: {error.message} Trying again in {delay_seconds:g} s."
    execution.journal.emit("log", step, message=message)
    pause = replay.new_call(RETRY, TIMER, name=RETRY)
    pause.status, pause.due_at = "waiting", execution.engine.clock() + delay_seconds
    execution.journal.save_call(pause)


def _backoff_seconds(config: NodeConfig, attempts: int) -> float:
    delay_seconds = config.retry_delay_seconds
    for _ in range(attempts - 1):
        delay_seconds = min(
            delay_seconds * config.retry_backoff, max(delay_seconds, LONGEST_RETRY_DELAY_SECONDS)
        )
    return delay_seconds


def fail(execution: Execution, step: StepRecord, error: StepError) -> None:
    if step.status == "running":
        step.error, step.retryable = error.to_json(), error.retryable
        execution.journal.move_step(step, "failed")
