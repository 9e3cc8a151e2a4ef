/** How each node type is presented: its icon, family, colour, title and one-line summary. */

import {
  type Icon,
  IconArrowMerge,
  IconBolt,
  IconClock,
  IconCode,
  IconDatabase,
  IconFileExport,
  IconFileImport,
  IconFlag,
  IconGitFork,
  IconHierarchy2,
  IconMessage,
  IconMessages,
  IconPuzzle,
  IconRefresh,
  IconRobot,
  IconSend,
  IconSparkles,
  IconStack2,
  IconSubtask,
  IconTool,
  IconTransform,
  IconUserCheck,
} from "@tabler/icons-react";

import type { NodeDefinition } from "@/api/definition";

import classes from "./Graph.module.css";

const FAMILIES = {
  AI: "violet",
  Flow: "blue",
  Data: "cyan",
  People: "orange",
  Ends: "green",
  Plugins: "pink",
};

type Family = keyof typeof FAMILIES;

/** A type's icon, its family, and the fields that say most about such a node, best first. */
const KNOWN = new Map<string, [Icon, Family, ...string[]]>([
  ["prompt", [IconSparkles, "AI", "message", "prompt"]],
  ["agent", [IconRobot, "AI", "agent"]],
  ["group_chat", [IconMessages, "AI", "participants"]],
  ["orchestrator", [IconHierarchy2, "AI", "agent"]],
  ["condition", [IconGitFork, "Flow", "when", "cases"]],
  ["merge", [IconArrowMerge, "Flow", "mode"]],
  ["map", [IconStack2, "Flow", "items"]],
  ["wait", [IconClock, "Flow", "event", "until", "seconds"]],
  ["state_machine", [IconRefresh, "Flow", "states"]],
  ["workflow", [IconSubtask, "Flow", "workflow"]],
  ["tool", [IconTool, "Data", "tool"]],
  ["transform", [IconTransform, "Data", "value"]],
  ["read_file", [IconFileImport, "Data", "as"]],
  ["write_file", [IconFileExport, "Data", "name"]],
  ["code", [IconCode, "Data", "tools"]],
  ["state", [IconDatabase, "Data", "op"]],
  ["thread", [IconMessage, "Data", "op"]],
  ["decision", [IconUserCheck, "People", "question"]],
  ["send", [IconSend, "People", "subject", "text", "connection"]],
  ["trigger", [IconBolt, "Ends", "starts_on"]],
  ["output", [IconFlag, "Ends", "value", "include"]],
]);

export const KNOWN_TYPES = [...KNOWN.keys()];

export function nodeLook(type: string) {
  const [Icon, family, ...summaryFields] = KNOWN.get(type) ?? [IconPuzzle, "Plugins"];
  const title = type.charAt(0).toUpperCase() + type.slice(1).replaceAll("_", " ");
  return { Icon, family, color: FAMILIES[family], title, summaryFields };
}

export function NodeIcon({ type, size = 30 }: { type: string; size?: number }) {
  const { Icon, color } = nodeLook(type);
  const colors = {
    color: `var(--mantine-color-${color}-light-color)`,
    background: `var(--mantine-color-${color}-light)`,
  };
  return (
    <span className={classes.icon} style={{ width: size, height: size, ...colors }}>
      <Icon size={Math.round(size * 0.6)} stroke={1.8} aria-hidden />
    </span>
  );
}

export function nodeTitle(node: NodeDefinition): string {
  return (typeof node.label === "string" && node.label.trim()) || node.id;
}

/** One line on what a node does. Its fields may hold anything, since a draft need not be valid. */
export function summary(node: NodeDefinition): string {
  const { title, summaryFields } = nodeLook(node.type);
  const field = summaryFields.find((name) => node[name] != null);
  const detail = field && brief(node[field]).slice(0, 120);
  return detail ? `${title} · ${detail}${field === "seconds" ? " s" : ""}` : title;
}

function brief(value: unknown): string {
  if (Array.isArray(value))
    return value.map((item) => String(item?.kind ?? item?.outcome ?? brief(item))).join(", ");
  return typeof value === "object" && value ? Object.keys(value).join(", ") : String(value);
}
