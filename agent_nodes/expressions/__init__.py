"""The three expression languages. Each is parsed when a workflow is read, and evaluated in its steps.

- `Mapping` (mappings.py) builds a JSON value from JSONPath queries (paths.py) and templates.
- `Condition` (conditions.py) is a boolean test over such paths.
- `Template` (templates.py) is Liquid, and is implemented in `templating/`.

They share a base class (expression.py), and the rules for numbers and ordering (comparisons.py).
"""

from agent_nodes.expressions.conditions import Condition
from agent_nodes.expressions.expression import CLOCK, Expression, Reference, without_clock
from agent_nodes.expressions.mappings import Mapping
from agent_nodes.expressions.templates import JsonTemplate, Template, UrlTemplate, escaped_template

__all__ = [
    "CLOCK",
    "Condition",
    "Expression",
    "JsonTemplate",
    "Mapping",
    "Reference",
    "Template",
    "UrlTemplate",
    "escaped_template",
    "without_clock",
]
