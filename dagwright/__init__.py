"""Durable AI-agent workflows, compiled into Dagster jobs.

The names in `__all__` are the public Python surface: the client, and what a plugin needs.
"""

from agent_nodes.connection_contract import Connection, ConnectionConfig, ConnectionKind, Outgoing
from agent_nodes.contract import NodeConfig, NodeType, Result
from agent_nodes.errors import DagwrightError, StepError
from agent_nodes.expressions import Condition, Mapping, Template
from agent_nodes.questions import Answer, Question
from agent_nodes.step import Step
from agent_nodes.tool_contract import ToolConfig, ToolContext, ToolKind
from agent_nodes.trigger_contract import Arrival, Feed, TriggerConfig, TriggerKind
from dagwright.client import ApiError, Client

__all__ = [
    "Answer",
    "ApiError",
    "Arrival",
    "Client",
    "Condition",
    "Connection",
    "ConnectionConfig",
    "ConnectionKind",
    "DagwrightError",
    "Feed",
    "Mapping",
    "NodeConfig",
    "NodeType",
    "Outgoing",
    "Question",
    "Result",
    "Step",
    "StepError",
    "Template",
    "ToolConfig",
    "ToolContext",
    "ToolKind",
    "TriggerConfig",
    "TriggerKind",
]
