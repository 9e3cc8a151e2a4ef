"""Putting a decision to the person at the terminal."""

import sys

from agent_nodes.errors import ConflictError, DagwrightError
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.notices import list_values
from agent_runtime.services.decisions import FormField, answer_decision, deadline_note, form_fields, read_form
from agent_runtime.services.documents import DecisionDocument
from agent_runtime.services.inbox import decision_document, list_decisions
from dagwright.cli.terminal import complain, notices, plain, say
from resources.access import Key


def next_decision(app: AppContext, key: Key, run_id: str) -> DecisionDocument | None:
    """Return the oldest open decision, of the run or its children, that the key may answer."""
    asked = list_decisions(app, key, run_id=run_id, status="open").items
    return next((each for each in asked if may_answer(key, each)), None)


def may_answer(key: Key, decision: DecisionDocument) -> bool:
    asked = any(who.kind != "agent" and who.name in (None, key.name) for who in decision.asked)
    return asked and all(answer.superseded or answer.by.name != key.name for answer in decision.answers)


def show(decision: DecisionDocument) -> None:
    """Print the question, the answers so far with their edits, and what the deadline does."""
    say(f"\n{decision.node}: {decision.question}", "bold")
    for answer in decision.answers:
        lapsed = " It does not count: the values were changed afterwards." if answer.superseded else ""
        say(f'{answer.by.name} answered "{answer.outcome}".{lapsed}')
        if edited := list_values({name: answer.fields.get(name) for name in answer.edited}):
            say(f"They changed:\n{edited}")
    if note := deadline_note(decision):
        say(note, "yellow")


def ask(app: AppContext, key: Key, decision: DecisionDocument) -> bool:
    """Return False if the person ended their input. Raise `ConflictError` if the answer came too late."""
    show(decision)
    typed = {field.name: field.text for field in form_fields(decision)}
    while True:
        try:
            # After a refusal the form holds what was typed, so that one slip does not cost a long edit.
            typed = {field.name: _edit(field, typed[field.name]) for field in form_fields(decision)}
            fields = read_form(decision, typed)
            outcome = _choose(decision.outcomes)
            comment = read_line("Comment (optional): ") or None
            answer_decision(app, key, decision.id, outcome, comment, fields, decision.revision)
        except EOFError:
            say("")
            return False
        except ConflictError as error:
            if error.code != "values_changed":
                raise
            complain(error)
            return ask(app, key, decision_document(app, key, decision.id))
        except DagwrightError as error:
            complain(error)
        else:
            return True


def read_line(prompt: str) -> str:
    notices.print(plain(prompt), end="")
    if not (line := sys.stdin.readline()):
        raise EOFError
    return line.strip()


def _edit(field: FormField, text: str) -> str:
    if field.is_read_only:
        say(f"{field.title}: {text}")
        return text
    title = f"{field.title} ({', '.join(field.choices)})" if field.choices else field.title
    return (
        read_line(f"{title}: {text}\n  Enter keeps this, or type another: " if text else f"{title}: ") or text
    )


def _choose(outcomes: list[str]) -> str:
    while True:
        typed = read_line(f"Outcome ({', '.join(outcomes)}): ")
        alike = [outcome for outcome in outcomes if typed and outcome.casefold().startswith(typed.casefold())]
        if typed in outcomes or len(alike) == 1:
            return typed if typed in outcomes else alike[0]
