from agent_runtime.services.decisions import decision_context, list_past_decisions
from tests.support.building import chain, decision, each, node


def test_past_decisions_come_in_the_order_in_which_they_closed_with_their_own_input(home):
    asking = node("ask", "map", items=["a", "b", "c", "d"], each=each(decision("ask")))
    run = home.start(chain(asking))
    for item in (2, 0, 1):
        run.answer(f"ask[{item}]", "approve")

    first = list_past_decisions(home.app, home.key, cursor=None, limit=2)
    rest = list_past_decisions(home.app, home.key, cursor=first.next, limit=2)

    inputs = [decision_context(home.app, home.key, each.id).input for each in first.items + rest.items]
    assert inputs == ["b", "a", "c"]
    assert rest.next is None
