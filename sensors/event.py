"""The event trigger, which reads the events that are stored in the home."""

from typing import TYPE_CHECKING, Annotated, cast

from pydantic import AfterValidator, Field

from agent_nodes.trigger_contract import Feed, TriggerConfig, TriggerKind

if TYPE_CHECKING:
    from sensors.listeners import StoredFeed

RUN_EVENTS = ("run.succeeded", "run.failed")


def _can_happen(name: str) -> str:
    if name.startswith("run.") and name not in RUN_EVENTS:
        raise ValueError(f'There is no event "{name}". The run events are {" and ".join(RUN_EVENTS)}.')
    return name


class EventTrigger(TriggerKind):
    """Start a run when an event is posted or a run ends. The input is the payload, or the ended run."""

    name = "event"
    _has_polled = False

    class Config(TriggerConfig):
        event: Annotated[str, AfterValidator(_can_happen)] = Field(
            min_length=1, description="A name posted to `/api/events`, or `run.succeeded` or `run.failed`."
        )

    @classmethod
    def identity(cls, config: Config) -> str:
        return config.event

    async def poll(self, feed: Feed) -> float:
        # Imported here, because validation imports this module and must not load the store.
        from sensors.listeners import deliver_events

        # The trigger's state is "starting" until the first poll returns, so that one waits for no event.
        await deliver_events(cast("StoredFeed", feed), feed.config.event, may_wait=self._has_polled)
        self._has_polled = True
        return 0
