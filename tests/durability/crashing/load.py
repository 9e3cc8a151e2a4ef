"""The workflows of a crash trial, and how each must end.

A run's input is its name, with which every path, message and question of it begins.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass

from tests.support.building import call, chain, decision, each, edge, graph, node, output, prompt

FLAKY = "flaky"

ITEMS = range(6)
CHILDREN = range(3)
RETRIES = {"max_attempts": 3, "retry_delay_seconds": 0.5}
AGENT_TURNS = (
    (("get", "a"), ("get", "b"), ("child", "c")),
    (("get", "d"), ("post", "pay"), ("get", "e")),
    # Only the turn after this one is refused, so the agent's next attempt must keep all these calls.
    (("get", "f"), ("get", f"{FLAKY}-turn")),
)


def is_flaky(kind, name):
    """Say whether the receiver refuses this call the first time."""
    return FLAKY in name if kind == "model" else name.endswith(FLAKY)


def is_payment(kind, name):
    """Payments are the calls that are not idempotent."""
    return kind == "tool" and name.rpartition("/")[2].startswith("pay")


def model_reply(request):
    """A prompt gets its message in capitals. An agent calls tools, then gives all their results."""
    messages = request["messages"]
    name = next(message["content"] for message in messages if message["role"] == "user")
    if not request.get("tools"):
        return name.upper()
    turn = sum(message["role"] == "assistant" for message in messages)
    if turn < len(AGENT_TURNS):
        return [(tool, {"path": f"{name}/{path}"}) for tool, path in AGENT_TURNS[turn]]
    results = [json.loads(message["content"]) for message in messages if message["role"] == "tool"]
    return " ".join(result["path"] for result in results)


def _named(*nodes, **fields):
    """A chain whose tool nodes call NAME/ID."""
    definition = chain(*nodes, **fields)
    for link in definition["edges"]:
        if "data_mapping" in link:
            link["data_mapping"] = {"path": f"{{{{ run.input }}}}/{link['target']}"}
    return definition


def _map(id, items, nested, **fields):
    return node(id, "map", items=items, each=each(nested), **fields)


def _paths(kind, indexes):
    return [{"path": f"{{{{ run.input }}}}/{kind}{index}"} for index in indexes]


def _or_error(step, first_edge, **fields):
    nodes = [step, output(), output("gave_up", value="$.input.error.code")]
    return graph(nodes, [first_edge, f"{step['id']} > end", f"{step['id']} > gave_up ? error"], **fields)


CHILD_WORKFLOWS = {
    "child": graph(
        [
            call("look", "get"),
            node("nap", "wait", seconds=0.3),
            prompt("shout", "{{ input.path }}"),
            output(value={"path": "$.input"}),
        ],
        [edge("start > look", data_mapping="$.output"), "look > nap", "nap > shout", "shout > end"],
    ),
    "ask": chain(decision("ask", question="{{ input.path }}"), output(value="$.input.comment")),
}


@dataclass(frozen=True)
class Facts:
    """What an output may depend on, as seen from outside of the run."""

    name: str
    answers: dict[str, str]
    """The comment that was given, by question."""
    interrupted: set[str]
    """The paths of the non-idempotent calls that the journal had as under way at some kill."""

    def paid(self, path):
        path = f"{self.name}/{path}"
        return "interrupted" if path in self.interrupted else path


@dataclass(frozen=True)
class Kind:
    definition: dict
    output: Callable[[Facts], object] = lambda _: None
    status: str = "succeeded"


def _agent_output(facts):
    if facts.paid("pay") == "interrupted":
        return "interrupted"
    results = [(tool, f"{facts.name}/{path}") for turn in AGENT_TURNS for tool, path in turn]
    return " ".join(path.upper() if tool == "child" else path for tool, path in results)


KINDS = {
    "agent": Kind(
        _or_error(
            node("work", "agent", agent="worker", **RETRIES),
            "start > work",
            agents={"worker": {"instructions": "Work.", "tools": ["get", "post", "child"]}},
            tools={"child": {"kind": "workflow", "workflow": "child"}},
        ),
        _agent_output,
    ),
    "maps": Kind(
        chain(
            _map("looks", _paths("look", ITEMS), call("", "get"), concurrency=3),
            _map("shouts", "$.input", prompt("", "{{ item.path }}"), concurrency=3),
            _map("pays", _paths("pay", ITEMS), call("", **RETRIES), concurrency=2, on_item_error="continue"),
            output(
                value={
                    "shouts": "$.nodes.shouts.output",
                    "pays": "{% for r in input %}{{ r.path | default: r.error.code }} {% endfor %}",
                }
            ),
        ),
        lambda facts: {
            "shouts": [f"{facts.name}/look{index}".upper() for index in ITEMS],
            "pays": "".join(facts.paid(f"pay{index}") + " " for index in ITEMS),
        },
    ),
    "prompts": Kind(
        chain(_map("shouts", _paths("text", range(20)), prompt("", "{{ item.path }}"), concurrency=2)),
        lambda facts: [f"{facts.name}/text{index}".upper() for index in range(20)],
    ),
    "payment": Kind(
        _or_error(call("pay", **RETRIES), edge("start > pay", data_mapping=_paths("pay", [""])[0])),
        lambda facts: paid if (paid := facts.paid("pay")) == "interrupted" else {"path": paid},
    ),
    "family": Kind(
        chain(_map("kids", _paths("kid", CHILDREN), node("", "workflow", workflow="child"), concurrency=2)),
        lambda facts: [{"path": f"{facts.name}/kid{index}".upper()} for index in CHILDREN],
    ),
    # The long wait parks the run, and the short one is sat out.
    "timers": Kind(
        _named(
            node("short", "wait", seconds=0.4),
            call("first", "get", set={"first": "$.output.path"}),
            node("long", "wait", seconds=2),
            call("second", "get"),
            output(value=["$.vars.first", "$.input.path"]),
        ),
        lambda facts: [f"{facts.name}/first", f"{facts.name}/second"],
    ),
    "decisions": Kind(
        chain(
            _map("own", _paths("own", ITEMS), decision("", question="{{ item.path }}"), concurrency=3),
            _map("kids", _paths("kid", CHILDREN), node("", "workflow", workflow="ask")),
            output(value=["$.nodes.own.output[*].comment", "$.input"]),
        ),
        lambda facts: [
            [facts.answers.get(f"{facts.name}/own{index}") for index in ITEMS],
            [facts.answers.get(f"{facts.name}/kid{index}") for index in CHILDREN],
        ],
    ),
    "retries": Kind(
        _named(call(FLAKY, "get", **RETRIES), prompt("shout", "{{ input.path }}", **RETRIES)),
        lambda facts: f"{facts.name}/{FLAKY}".upper(),
    ),
    "failing": Kind(
        _named(
            call("look", "get"),
            node("nap", "wait", seconds=1.5),
            output(fail={"code": "on_purpose", "message": "As the trial asks."}),
        ),
        status="failed",
    ),
    "cancelled": Kind(
        chain(_map("kids", _paths("kid", range(1)), node("", "workflow", workflow="ask"))), status="cancelled"
    ),
}
