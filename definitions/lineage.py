"""Workflows, agents and tools as Dagster assets, each downstream of what it uses."""

from collections.abc import Sequence

import dagster as dg

from agent_nodes.fields import Link, walk
from definitions.workflow import Version

KINDS = ("agent", "tool", "workflow")
# Dagster opens a lineage of several groups with each folded up, which hides what uses what.
GROUP = "dagwright"


def asset_key(version: Version, kind: str, name: str) -> dg.AssetKey:
    """An agent or tool from the library is one asset for all workflows; an inline one is its workflow's."""
    if kind == "workflow" or (kind, name) in version.borrowed:
        return dg.AssetKey([f"{kind}s", version.prefix + name])
    return dg.AssetKey([f"{kind}s", version.prefix + version.workflow.name, name])


def lineage(versions: Sequence[Version]) -> list[dg.AssetSpec]:
    uses: dict[dg.AssetKey, set[dg.AssetKey]] = {}
    about: dict[dg.AssetKey, tuple[str, str | None]] = {}
    names = {version.id: version.workflow.name for version in versions}

    def name_of(version: Version, link: Link) -> str:
        """A copy from the marketplace calls its children by the names that their publisher gave them."""
        copied = version.workflow.copied
        bundled = copied.children.get(link) if copied and link.kind == "workflow" else None
        return names[bundled] if bundled in names else str(link)

    def add(version: Version, kind: str, name: str, description: str | None, config: object) -> None:
        user = asset_key(version, kind, name)
        about[user] = kind, description
        uses.setdefault(user, set())
        for link in (part.value for part in walk(config) if isinstance(part.value, Link)):
            if link.kind in KINDS:
                used = asset_key(version, link.kind, name_of(version, link))
                about.setdefault(used, (link.kind, "No workflow of this name is published."))
                # Workflows may call each other in a ring, but assets may not depend on each other so.
                if not _reaches(uses, used, user):
                    uses[user].add(used)

    for version in versions:
        workflow = version.workflow
        add(
            version,
            "workflow",
            workflow.name,
            workflow.description,
            [n.config for n in workflow.nodes.values()],
        )
        for kind, entries in (("agent", workflow.agents), ("tool", workflow.tools)):
            for name, entry in entries.items():
                if (kind, name) in workflow.links:
                    add(version, kind, str(name), entry.description, entry)

    return [
        dg.AssetSpec(key, deps=uses.get(key), description=description, group_name=GROUP, kinds={kind})
        for key, (kind, description) in about.items()
    ]


def _reaches(uses: dict[dg.AssetKey, set[dg.AssetKey]], start: dg.AssetKey, goal: dg.AssetKey) -> bool:
    seen, pending = {start}, [start]
    while pending:
        found = uses.get(pending.pop(), set()) - seen
        seen |= found
        pending += found
    return goal in seen
