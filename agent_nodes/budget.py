"""A number of tokens that several agents spend from."""

from dataclasses import dataclass

from agent_nodes.errors import StepError
from agent_nodes.messages import Usage


class BudgetSpentError(StepError):
    """Told apart by its class, since a child run's error may have the same code and is not the end."""


@dataclass
class Budget:
    """Parallel branches may share one, although a replay counts their turns in another order.

    The count only grows, so a replay that is refused sooner belongs to a step that would be refused anyway.
    """

    most_tokens: int | None = None
    spent_tokens: int = 0

    def spend(self, usage: Usage) -> None:
        self.spent_tokens += usage.input_tokens + usage.output_tokens

    def check(self) -> None:
        """Refuse to go on if nothing is left for another turn."""
        if self.most_tokens is not None and self.spent_tokens >= self.most_tokens:
            raise BudgetSpentError(
                "budget_exceeded",
                f"The agents have used {self.spent_tokens:,} tokens and are not done; the budget is "
                f'{self.most_tokens:,}. Raise "budget_tokens", or narrow the goal.',
            )
