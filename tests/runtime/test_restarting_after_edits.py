from agent_runtime.debugger import controls
from agent_runtime.debugger.breakpoints import Breakpoint, DebugOptions
from tests.support.building import chain, transform


def test_a_restart_keeps_the_variables_as_the_debugger_left_them_before_that_step(home):
    steps = [transform("a", set={"tone": "set"}), transform("b"), transform("c", "$.vars.tone")]
    run = home.start(chain(*steps), debug=DebugOptions(breakpoints=[Breakpoint(step_name="b")]))
    run.settled()
    controls.edit(home.engine, home.key, run.id, {"tone": "edited"}, {})
    controls.go_on(home.engine, home.key, run.id)
    assert run.finished().output == "edited"

    assert run.restart("c").finished().output == "edited"
    assert run.restart("a").finished().output == "set"
