"""How places and breakpoints are typed and shown: `after_step:outer/send once if $.output.ok`."""

import re
from collections.abc import Collection
from typing import get_args

from agent_nodes.contract import Point
from agent_nodes.errors import DagwrightError, did_you_mean
from agent_nodes.expressions import Condition
from agent_runtime.engine.breakpoints import Breakpoint, Position
from dagwright.cli.terminal import say
from resources.store.records import StepKey

POINTS = get_args(Point)
EVERY_STEP = "*"
PLACE_FORM = "[POINT:][PARENT/]STEP"
_BREAKPOINT = re.compile(
    r"((?P<point>\w+):)?(?P<path>/?([\w-]+/)*)(?P<step>[\w-]+|\*)?(?P<once>\s+once)?(\s+if\s+(?P<condition>.+))?"
)


def read_breakpoint(text: str, steps: Collection[str]) -> Breakpoint:
    """Only warn of a name that is not among the `steps`, since a published child may have it."""
    parts = _BREAKPOINT.fullmatch(text.strip())
    if parts is None or not (parts["point"] or parts["step"]):
        raise DagwrightError("invalid_breakpoint", f"Write a breakpoint as: {PLACE_FORM} [once] [if TEST]")
    point = parts["point"] or "before_step"
    if point not in POINTS:
        hint = did_you_mean(point, POINTS) or f" Choose from: {', '.join(POINTS)}."
        raise DagwrightError("invalid_breakpoint", f'There is no point "{point}".{hint}')
    try:
        condition = parts["condition"] and Condition(parts["condition"]).source
    except ValueError as error:
        raise DagwrightError("invalid_breakpoint", str(error)) from None

    step = None if parts["step"] == EVERY_STEP else parts["step"]
    path = [name for name in parts["path"].split("/") if name] if parts["path"] else None
    known = {name.casefold() for name in steps}
    for name in (*(path or ()), step):
        if name and name.casefold() not in known:
            hint = f' For that point in every step, write "{name}:*".' if name in POINTS else ""
            say(f'warning: These files have no step "{name}".{hint or did_you_mean(name, steps)}', "yellow")
    return Breakpoint.model_validate(
        {
            "point": point,
            "stepName": step,
            "parentPath": path,
            "once": bool(parts["once"]),
            "condition": condition,
        }
    )


def write_breakpoint(breakpoint: Breakpoint) -> str:
    path = breakpoint.parent_path
    within = "" if path is None else "/".join(path) + "/"
    once = " once" if breakpoint.once else ""
    condition = f" if {breakpoint.condition.source}" if breakpoint.condition else ""
    return f"{breakpoint.point}:{within}{breakpoint.step_name or EVERY_STEP}{once}{condition}"


def write_position(at: Position) -> str:
    return f"{at.point}:{'/'.join([*at.parent_path, str(StepKey(at.step_name, at.item))])}"
