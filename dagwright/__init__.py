"""Durable AI-agent workflows, compiled into Dagster jobs.

The names in `__all__` are the public Python surface: the client, and what a plugin needs.
"""

from agent_nodes.contract import NodeConfig, NodeType, Result
from agent_nodes.errors import DagwrightError, StepError
from agent_nodes.expressions import Condition, Mapping, Template
from agent_nodes.questions import Answer, Question
from agent_nodes.step import Step
from agent_nodes.tool_contract import ToolConfig, ToolContext, ToolKind
from dagwright.client import ApiError, Client

__all__ = [
    "Answer",
    "ApiError",
    "Client",
    "Condition",
    "DagwrightError",
    "Mapping",
    "NodeConfig",
    "NodeType",
    "Question",
    "Result",
    "Step",
    "StepError",
    "Template",
    "ToolConfig",
    "ToolContext",
    "ToolKind",
]
