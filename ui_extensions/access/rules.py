"""Who may call each route. The gate enforces this, and a route that is not here admits the operator only."""

import re
from dataclasses import dataclass
from typing import Literal

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts

from agent_nodes.errors import ForbiddenError
from resources.access import Capability, Rights
from ui_extensions.access.seals import Subject, looks_into

Rule = Literal["anyone", "signed_in", "operator"] | tuple[Capability, ...]
"""Of several capabilities, one is enough."""

# `*` stands for a parameter of the path. /api/executions follows /api/runs.
TABLE: dict[Rule, list[str]] = {
    "anyone": [
        "GET /api/health",
        "GET /api/ready",
        "GET,POST /sign-in",
        "POST /sign-out",
        # The rest of these addresses is the credential.
        "GET,POST,PUT,PATCH,DELETE /api/hooks/*",
        "GET,POST,PUT /api/hooks/runs/*",
        "GET,POST,PUT /api/hooks/runs/*/*",
        "GET,POST /answer/*",
    ],
    "signed_in": [
        "GET /api/me",
        "PUT /api/me/password",
        "GET /api/capabilities",
        "GET /api/docs",
        "GET /api/openapi.json",
        "GET /api/workflow-schema",
        "GET /api/entry-schemas",
        "GET /api/examples",
    ],
    ("read",): [
        "GET /api/runs",
        "GET /api/runs/*/as-test",
        "GET /api/overview",
        "GET /api/usage",
        "GET /api/usage.csv",
        "GET /api/decisions/*/context",
        # These store nothing, and show the data of runs.
        "POST /api/workflows/*/preview",
        "POST /api/workflows/*/scope",
    ],
    ("read", "runs"): [
        "GET /api/runs/*",
        "GET /api/runs/*/calls",
        "GET /api/runs/*/events",
        "GET /api/runs/*/overview",
        "GET /api/runs/*/graph",
        "GET /api/runs/*/values",
        "GET /api/runs/*/values/*",
        "GET /api/runs/*/steps",
        "GET /api/runs/*/steps/*",
        "GET /api/runs/*/steps/*/*",
        "GET /api/runs/*/turns",
        "GET /api/runs/*/turns/*",
        "GET /api/runs/*/turns/*/*",
        "GET /api/runs/*/children",
        "GET /api/runs/*/log",
        "GET /api/runs/*/debug/state",
        "GET /api/runs/*/debug/context",
        "GET /api/runs/*/debug/edits",
        "GET /api/runs/*/debug/snapshots",
        "GET /api/runs/*/debug/snapshots/*",
        "GET /api/runs/*/debug/snapshots/*/diff/*",
        "GET /api/runs/*/debug/snapshots/*/changes/*",
        "GET /api/runs/*/debug/values",
        "GET /api/runs/*/debug/value",
        "GET /api/files/*",
    ],
    ("read", "workflows"): [
        "GET /api/workflows",
        "GET /api/workflows/*",
        "GET /api/workflows/*/versions",
        "GET /api/workflows/*/file",
        "GET /api/workflows/*/triggers",
        "GET /api/workflows/*/pins",
        "GET /api/workflows/*/pins/*",
        "GET /api/drafts",
        "GET /api/drafts/*",
        # These store nothing.
        "POST /api/drafts/*/check",
        "POST /api/drafts/*/renaming",
    ],
    ("read", "library"): [
        f"GET /api/{shelf}{entry}" for shelf in ("agents", "prompts", "tools") for entry in ("", "/*")
    ],
    ("read", "secrets"): [
        "GET /api/secrets",
        "GET /api/secret-origins",
        "GET /api/connections",
        "GET /api/connections/*",
        "GET /api/default-model",
        "GET /api/models",
        "GET /api/models/*",
    ],
    ("read", "decisions"): ["GET /api/decisions", "GET /api/decisions/*", "GET /api/past-decisions"],
    ("read", "admin"): ["GET /api/caps"],
    # Each of its tools then needs what the route that does the same needs.
    ("read", "runs", "workflows"): ["POST /api/mcp"],
    ("runs",): [
        "POST /api/workflows/*/runs",
        "POST /api/runs/*/cancel",
        "POST /api/runs/*/restart-from-step",
        "POST /api/runs/*/restart-plan",
        "POST /api/runs/*/debug/pause",
        "POST /api/runs/*/debug/continue",
        "POST /api/runs/*/debug/step",
        "POST /api/runs/*/debug/variables",
        "PUT /api/runs/*/debug/breakpoints",
        "PUT /api/runs/*/debug/break-on-error",
        "POST /api/events",
    ],
    ("runs", "decisions"): ["POST /api/files"],
    ("workflows",): [
        "PUT /api/workflows/*",
        "POST /api/workflows/*/versions/*/restore",
        "POST /api/examples/*/copies",
        "POST /api/imports",
        "PUT,DELETE /api/drafts/*",
        "POST /api/drafts/*/publish",
        "POST /api/drafts/*/versions",
        "PUT /api/workflows/*/triggers/*",
        "DELETE /api/workflows/*/pins",
        "PUT,DELETE /api/workflows/*/pins/*",
        # As any start, it also needs `runs`.
        "POST /api/workflows/*/nodes/*/try",
        "DELETE /api/copies/*",
    ],
    ("read", "marketplace"): [
        "GET /api/listings",
        "GET /api/listings/*/*",
        "GET /api/publications",
        "GET /api/publications/*",
    ],
    ("read", "workflows", "marketplace"): ["GET /api/copies", "GET /api/copies/*"],
    # Each of these also needs `workflows`, and those of a copy `runs` and `threads`.
    ("marketplace",): [
        "PUT,DELETE /api/publications/*",
        "PUT,DELETE /api/publications/*/entitlements/*",
        "POST /api/copies",
        "PUT /api/copies/*/approval",
        "POST /api/copies/*/detach",
    ],
    ("library",): ["PUT,DELETE /api/agents/*", "PUT,DELETE /api/prompts/*", "PUT,DELETE /api/tools/*"],
    ("decisions",): ["POST /api/decisions/*/answer"],
    # Runs look these up by name, whatever key they act as.
    ("secrets",): [
        "PUT,DELETE /api/secrets/*",
        "POST,DELETE /api/secret-origins",
        "PUT,DELETE /api/connections/*",
        "POST /api/connections/*/test",
        "PUT,DELETE /api/models/*",
    ],
    # Those who build need the names, for triggers and for whom a decision asks.
    ("admin", "workflows"): ["GET /api/keys", "GET /api/keys/*", "GET /api/members", "GET /api/members/*"],
    ("admin",): [
        "POST /api/keys",
        "PATCH,DELETE /api/keys/*",
        "POST /api/keys/*/rotate",
        "PUT /api/keys/*/caps",
        "POST /api/members",
        "PATCH,DELETE /api/members/*",
        "GET /api/audit",
    ],
    "operator": [
        "GET,PUT /api/installation",
        "GET,POST /api/organisations",
        "GET,PATCH /api/organisations/*",
        "GET,PUT /api/organisations/*/caps",
        "GET /api/metrics",
        "GET /api/hold",
        "POST /api/hold/release",
        "GET /dagster",
    ],
}
RULES = {
    (method, line.split()[1]): rule
    for rule, lines in TABLE.items()
    for line in lines
    for method in line.split()[0].split(",")
}
DAGSTER = "/dagster"


def stated_rule(method: str, template: str) -> Rule | None:
    path = re.sub(r"\{[^}]*\}", "*", template).replace("/api/executions", "/api/runs", 1)
    method = "GET" if method == "HEAD" else method
    # The web app's pages hold no data: they ask the API for it.
    is_page = method == "GET" and not path.startswith(("/api", DAGSTER))
    return RULES.get((method, path), "signed_in" if is_page else None)


@dataclass(frozen=True)
class Demand:
    """What one request needs of its caller."""

    rule: Rule
    uses: tuple[Literal["workflow", "connection"], str] | None = None
    looks_into: Subject | None = None

    def check(self, rights: Rights) -> None:
        if self.rule == "operator" and not rights.key.is_operator:
            raise ForbiddenError("This is for the operator only.")
        if isinstance(self.rule, tuple):
            rights.require_any(self.rule)
        if self.uses:
            rights.require_use(*self.uses)


class Rulebook:
    """Finds a request's route as the router will, so that a new route never borrows a look-alike's rule."""

    def __init__(self, api: FastAPI) -> None:
        self._routes = [
            (route.path_regex, route.methods, route.path or "") for route in iter_route_contexts(api.routes)
        ]

    def demand(self, method: str | None, path: str) -> Demand:
        if method is None or path.startswith(DAGSTER):
            return Demand("operator")
        for pattern, methods, template in self._routes:
            if (methods is None or method in methods) and pattern.match(path):
                rule = stated_rule(method, template) or "operator"
                return Demand(rule, _uses(method, template, path), looks_into(method, template, path))
        # No route will be called. The sender of a hook is told so; anyone else signs in first.
        return Demand("anyone" if path.startswith(("/api/hooks/", "/answer/")) else "signed_in")


def _uses(method: str, template: str, path: str) -> tuple[Literal["workflow", "connection"], str] | None:
    """A policy limits what a key starts and changes, and not what it reads."""
    named = re.match(r"/api/(workflows|drafts|connections)/\{", template)
    if named is None or method in ("GET", "HEAD"):
        return None
    return "connection" if named[1] == "connections" else "workflow", path.split("/")[3]
