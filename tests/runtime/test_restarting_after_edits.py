from agent_runtime.engine.breakpoints import Breakpoint, DebugOptions
from agent_runtime.services import debugger
from tests.support.building import chain, transform


def test_a_restart_keeps_the_variables_as_the_debugger_left_them_before_that_step(home):
    steps = [transform("a", set={"tone": "set"}), transform("b"), transform("c", "$.vars.tone")]
    run = home.start(chain(*steps), debug=DebugOptions(breakpoints=[Breakpoint(step_name="b")]))
    run.settled()
    debugger.edit(home.app, home.key, run.id, {"tone": "edited"}, {})
    debugger.resume(home.app, home.key, run.id)
    assert run.finished().output == "edited"

    assert run.restart("c").finished().output == "edited"
    assert run.restart("a").finished().output == "set"
