"""Finds what a run and its related runs have done outside, so that a restart repeats none of it by accident.

An *effect* is a call that is not idempotent, and that succeeded or has an unknown outcome. Its *path* is the
chain of steps and call keys that leads to it through child runs. A call has the same path in every restart,
which is how effects in different runs are matched.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from agent_nodes.errors import NotFoundError
from agent_nodes.values import digest
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.intake import choose_child
from agent_runtime.engine.reuse import EndedRun, Reuse, read_ended_run
from definitions.workflow import Workflow, varies_by_run
from resources.store.database import Connection
from resources.store.records import CallRecord, RunRecord, StepKey
from resources.store.runs import read_family


class Place(NamedTuple):
    """Where in a run a call is made."""

    step: StepKey
    call_key: str


Path = tuple[Place, ...]
"""The calls that lead from a run down through its children."""


@dataclass(frozen=True)
class Effect:
    run_id: str
    path: Path
    """Its last place is the call itself."""
    call: CallRecord

    @property
    def step(self) -> StepKey:
        return self.path[0].step

    @property
    def label(self) -> str:
        """As in "pay", "invoices[2]" or, inside a child run, "refund/pay"."""
        return "/".join(str(place.step) for place in self.path)


class Family:
    """All runs that are linked to one run by restarts and parenthood, and their effects.

    The run's *lineage* is itself and the runs that it is a restart of. Its *rivals* are the others that do
    the same work: its own restarts and theirs, other restarts of its lineage and, if it is a child, the
    children that its parent's retries and restarts started in its place. Paths are relative to the run.
    """

    def __init__(self, db: Connection, run_id: str) -> None:
        self._records = records = read_family(db, run_id)
        self._runs = records.runs
        self._run = records.runs[run_id]
        self._paths: dict[str, Path] = {}
        self._path = self._path_to(self._run)
        self._lineage = {run.id for run in self._back_from(self._run)}
        # Each effect is filed under this run's counterpart: the run at the same path that made it or is its
        # ancestor.
        self._effects: dict[str, list[Effect]] = {}
        for maker_id, call in records.effects:
            maker = self._runs[maker_id]
            path = (*self._path_to(maker), Place(call.step_key, call.key))
            if path[:-1][: len(self._path)] == self._path:
                effect = Effect(maker_id, path[len(self._path) :], call)
                self._effects.setdefault(self._counterpart_above(maker).id, []).append(effect)

    def __contains__(self, run_id: str) -> bool:
        return run_id in self._runs

    def own_effects(self) -> list[Effect]:
        """Return the effects of the lineage and its children. If several runs made the same call, return the
        latest.
        """
        line = reversed(self._back_from(self._run))
        found = (effect for run in line for effect in self._effects.get(run.id, ()))
        return list({(effect.path, effect.call.name): effect for effect in found}.values())

    def rivals(self) -> list[RunRecord]:
        """Return the rivals at the same path as this run, oldest first."""
        others = (run for run in self._runs.values() if run.id not in self._lineage)
        return [run for run in others if self._path_to(run) == self._path]

    def began_at(self, rival: RunRecord, steps: Collection[str]) -> bool:
        """Whether the rival descends from a restart at one of the steps.

        If that was not recorded, assume so.
        """
        own_line = (run for run in self._back_from(rival) if run.id not in self._lineage)
        return any(run.restarted_from is None or set(run.restarted_from) & set(steps) for run in own_line)

    def open_rival(self, steps: Collection[str]) -> RunRecord | None:
        """Return an open run that may still do what a restart from these steps would do."""
        for run in self._related_roots():
            is_same_request = self._path_to(run) == self._path and self.began_at(run, steps)
            # Every restart of an unfinished run does its unfinished steps, wherever it begins.
            if run.is_open and (is_same_request or self._run.status != "succeeded"):
                return run
        return None

    def later_rival(self) -> RunRecord | None:
        """Return the newest rival, if it came after this run."""
        for run in reversed(self._related_roots()):
            if run.created_at >= self._run.created_at or self._run in self._back_from(run):
                return run
        return None

    def rival_effect(
        self, steps: Collection[str], would_make: Callable[[Effect], bool], meant: Collection[Effect]
    ) -> tuple[RunRecord, Effect] | None:
        """Return a rival and one of its effects that a restart from these steps would repeat.

        `meant` has the run's own effects that the caller chose to repeat. That choice also covers a rival
        that repeated them from another step. It does not cover a rival that began at the same step, because
        that looks like one request sent twice.
        """
        known = {(effect.label, effect.call.name) for effect in meant}
        for run_id, effects in self._effects.items():
            if run_id in self._lineage:
                continue
            is_same_request = self.began_at(self._runs[run_id], steps)
            for effect in effects:
                if would_make(effect) and (is_same_request or (effect.label, effect.call.name) not in known):
                    return self._root_of(self._runs[effect.run_id]), effect
        return None

    def _related_roots(self) -> list[RunRecord]:
        """Return the runs outside the lineage that have no parent, and share some of this run's work."""
        return [
            run
            for run in self._runs.values()
            if run.parent_id is None and run.id not in self._lineage
            if all(theirs == ours for theirs, ours in zip(self._path_to(run), self._path, strict=False))
        ]

    def _back_from(self, run: RunRecord) -> list[RunRecord]:
        line = [run]
        while earlier := self._runs.get(line[-1].restart_of or ""):
            line.append(earlier)
        return line

    def _path_to(self, run: RunRecord) -> Path:
        """A child that is restarted by itself has no parent, and takes the path of the original child."""
        if run.id not in self._paths:
            child = next((each for each in self._back_from(run) if each.parent_id in self._runs), None)
            self._paths[run.id] = ()
            if child and child.parent_id:
                place = Place(*self._records.started_by[child.id])
                self._paths[run.id] = (*self._path_to(self._runs[child.parent_id]), place)
        return self._paths[run.id]

    def _counterpart_above(self, run: RunRecord) -> RunRecord:
        while run.parent_id in self._runs and self._path_to(run) != self._path:
            run = self._runs[run.parent_id]
        return run

    def _root_of(self, run: RunRecord) -> RunRecord:
        while run.parent_id in self._runs:
            run = self._runs[run.parent_id]
        return run


class Forecast:
    """Predicts whether a restart would repeat an effect, including one inside a child
    run that it continues.
    """

    def __init__(
        self,
        app: AppContext,
        past: EndedRun,
        workflow: Workflow,
        reuse: Reuse,
        pinned_versions: dict[str, int],
    ) -> None:
        self._app = app
        self._past = past
        self._workflow = workflow
        self._reuse = reuse
        self._pinned_versions = pinned_versions
        self._carried = {Place(call.step_key, call.key): call for call in reuse.calls()}
        self._children: dict[str, Forecast] = {}
        self._varies = cache(lambda id, nested: varies_by_run(workflow, workflow.nodes[id], nested=nested))

    def repeats(self, effect: Effect) -> bool:
        step, reuse = effect.step, self._reuse
        if reuse.keeps(step) and reuse.may_run(StepKey(step.node)):
            # A map reuses an item only if the item is still the same.
            return self._varies(step.node, False)
        return reuse.may_run(step) and not (reuse.continues(step) and self._is_replayed(effect))

    def _is_replayed(self, effect: Effect) -> bool:
        """Whether the call will be answered from the journal, which needs its arguments to be the same."""
        place = effect.path[0]
        call = self._carried.get(place)
        if call is None or self._varies(place.step.node, not self._is_in_a_finished_state(place)):
            return False
        if len(effect.path) == 1:
            return call.digest == effect.call.digest
        return not (call.discarded and self._child(call).repeats(replace(effect, path=effect.path[1:])))

    def _is_in_a_finished_state(self, place: Place) -> bool:
        """Whether the call is inside a nested node that succeeded, which is replayed whole.

        The keys of a nested node's calls begin with its own key.
        """
        parts = place.call_key.split(".")
        outer = (self._carried.get(Place(place.step, ".".join(parts[:n]))) for n in range(1, len(parts)))
        return any(call and call.status == "succeeded" for call in outer)

    def _child(self, call: CallRecord) -> "Forecast":
        assert call.awaits and call.name
        if call.awaits not in self._children:
            app, organisation_id = self._app, self._past.run.organisation_id
            past = read_ended_run(app, organisation_id, call.awaits)
            workflow = past.workflow
            if call.name in self._workflow.children:
                workflow = self._workflow.children[call.name]
            elif call.digest == digest([call.name, [past.values.input, None]]):
                # A call that named no version starts the one that is current by then.
                number = self._pinned_versions.get(call.name)
                with suppress(NotFoundError):
                    workflow = choose_child(app, organisation_id, self._workflow, call.name, number).workflow
            reuse = Reuse(past, workflow, set())
            self._children[call.awaits] = Forecast(app, past, workflow, reuse, self._pinned_versions)
        return self._children[call.awaits]
