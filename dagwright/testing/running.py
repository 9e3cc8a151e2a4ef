"""Running one case on the real runtime."""

import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from agent_nodes.limits import Limits
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.intake import Start, start_run
from agent_runtime.engine.stand_ins import StandIn, choose_outcome
from agent_runtime.services.documents import RunDocument
from agent_runtime.services.runs import run_document
from agent_runtime.services.workers import working
from dagwright.testing.comparing import Comparison
from dagwright.testing.difference import Difference
from dagwright.testing.format import Case
from dagwright.testing.name_checks import config_at
from dagwright.testing.playing import Clock, Player
from dagwright.testing.scratch import scratch_home
from dagwright.testing.subject import Subject
from dagwright.testing.tools import GivenTools
from dagwright.testing.trace import trace
from resources.access import Key
from resources.models.config import SCRIPTED, ModelConfig
from resources.store import locks
from resources.store.database import Connection
from resources.store.library import put_entry


@dataclass(frozen=True)
class Verdict:
    difference: Difference | None
    """The first one, or None if the case passed."""
    run: RunDocument
    seconds: float

    @property
    def passed(self) -> bool:
        return self.difference is None


@dataclass(frozen=True)
class WorkflowTest:
    """One case of a test file."""

    file: Path
    name: str
    case: Case = field(repr=False)
    subject: Subject = field(repr=False)
    limits: Limits = field(repr=False)

    def __str__(self) -> str:
        return f"{self.file.name}: {self.name}"

    def check(self) -> RunDocument:
        """Run the case, and return its run or raise `AssertionError` with the first difference."""
        __tracebackhide__ = True
        verdict = self.run()
        if verdict.difference:
            raise AssertionError(f"{self}\n{verdict.difference}")
        return verdict.run

    def run(self) -> Verdict:
        began, case = time.monotonic(), self.case
        clock = Clock(case.run.started_at.timestamp() if case.run.started_at else time.time())
        model = ModelConfig(model=SCRIPTED, replies=case.replies)
        with scratch_home(
            self.limits, clock=clock, default_model=model, tool_stand_ins=GivenTools(case.tools)
        ) as app:
            key = app.operator()
            run_id, player = self._start(app, key, model), Player(app, key, clock, case)
            with working(app, None):
                player.play(run_id)
            with app.store.read() as db:
                steps = list(trace(db, run_id))
            run = run_document(app, key, run_id)
        difference = Comparison(case, self.subject.root, run, steps, player).first_difference()
        return Verdict(difference, run, time.monotonic() - began)

    def _start(self, app: AppContext, key: Key, model: ModelConfig) -> str:
        case, subject = self.case, self.subject
        named = {name for each in subject.workflows for kind, name in each.links if kind == "model"}

        def script_models(db: Connection) -> None:
            for name in named:
                put_entry(db, key.organisation_id, "model", name, model.model_dump(exclude_unset=True), 0)

        app.store.write(script_models, locks.catalog(key.organisation_id))
        version, pinned = subject.install(app, key)
        stand_ins = {label: self._stand_in(label) for label in case.stand_ins}
        run_id = case.run.id or str(uuid.uuid4())
        start = Start(
            version, case.input, case.run.started_via, case.variables, pinned, run_id, stand_ins=stand_ins
        )
        return start_run(app, key, start)

    def _stand_in(self, label: str) -> StandIn:
        given = self.case.stand_ins[label]
        stand_in = StandIn.model_validate(given.model_dump())
        if "output" in given.model_fields_set:
            stand_in.outcome = choose_outcome(
                label, config_at(label, self.subject), given.outcome, given.output
            )
        return stand_in
