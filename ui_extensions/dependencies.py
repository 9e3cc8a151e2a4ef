"""What a route is handed: the engine, and the key that the gate let in."""

from typing import Annotated

from fastapi import Depends, Header, Query, Request

from agent_runtime.engine.app_context import AppContext
from agent_runtime.services.library import Precondition
from definitions.reader import Source
from resources.access import Key, Rights
from ui_extensions.bodies import read_definition


async def _app(request: Request) -> AppContext:
    app: AppContext = request.app.state.app
    return app


async def _key(request: Request) -> Key:
    key: Key = request.state.key
    return key


async def _rights(request: Request) -> Rights:
    rights: Rights = request.state.rights
    return rights


async def _precondition(
    if_match: Annotated[
        str | None, Header(description="The `ETag` that was read. 412 if it is outdated.")
    ] = None,
    if_none_match: Annotated[str | None, Header(description="With `*`, 412 if the name is taken.")] = None,
) -> Precondition:
    return Precondition(if_match, if_none_match)


App = Annotated[AppContext, Depends(_app)]
Caller = Annotated[Key, Depends(_key)]
CallersRights = Annotated[Rights, Depends(_rights)]
Definition = Annotated[Source, Depends(read_definition)]
OnlyIf = Annotated[Precondition, Depends(_precondition)]
Wait = Annotated[
    float,
    Query(
        ge=0,
        allow_inf_nan=False,
        description="Seconds to wait until the run has ended, is paused, or can only wait for a decision.",
    ),
]
Limit = Annotated[int, Query(ge=1, le=1_000, description="The most items on a page.")]
