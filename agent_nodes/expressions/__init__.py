"""Mappings, templates and conditions: parsed once when a workflow is read, evaluated in its steps."""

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
