import {
  type Icon,
  IconBuildings,
  IconCpu,
  IconHistory,
  IconKey,
  IconLock,
  IconMessage,
  IconPassword,
  IconPlugConnected,
  IconRobot,
  IconServerCog,
  IconTool,
  IconUsers,
} from "@tabler/icons-react";
import type { ComponentType } from "react";

import type { Need } from "@/api/permissions";

/** Gives a page both its route and its place in the side list. */
export type SidePage = {
  path: string;
  label: string;
  Icon: Icon;
  /** It is open to whoever has one of these. */
  needs: Need[];
  load: () => Promise<ComponentType>;
};

const shelves = () => import("./ShelfPage");

export const LIBRARY: SidePage[] = [
  {
    path: "agents",
    label: "Agents",
    Icon: IconRobot,
    needs: ["read", "library"],
    load: async () => (await shelves()).AgentsPage,
  },
  {
    path: "prompts",
    label: "Prompts",
    Icon: IconMessage,
    needs: ["read", "library"],
    load: async () => (await shelves()).PromptsPage,
  },
  {
    path: "tools",
    label: "Tools",
    Icon: IconTool,
    needs: ["read", "library"],
    load: async () => (await shelves()).ToolsPage,
  },
];

export const SETTINGS: SidePage[] = [
  {
    path: "models",
    label: "Models",
    Icon: IconCpu,
    needs: ["secrets", "workflows"],
    load: async () => (await shelves()).ModelsPage,
  },
  {
    path: "connections",
    label: "Connections",
    Icon: IconPlugConnected,
    needs: ["secrets", "workflows"],
    load: async () => (await shelves()).ConnectionsPage,
  },
  {
    path: "secrets",
    label: "Secrets",
    Icon: IconLock,
    needs: ["secrets", "workflows"],
    load: async () => (await import("./SecretsPage")).SecretsPage,
  },
  {
    path: "members",
    label: "Members",
    Icon: IconUsers,
    needs: ["admin"],
    load: async () => (await import("@/access/MembersPage")).MembersPage,
  },
  {
    path: "keys",
    label: "Keys",
    Icon: IconKey,
    needs: ["admin"],
    load: async () => (await import("@/access/KeysPage")).KeysPage,
  },
  {
    path: "audit",
    label: "Audit log",
    Icon: IconHistory,
    needs: ["admin"],
    load: async () => (await import("@/access/AuditPage")).AuditPage,
  },
  {
    path: "password",
    label: "Your password",
    Icon: IconPassword,
    needs: ["member"],
    load: async () => (await import("@/access/PasswordPage")).PasswordPage,
  },
  {
    path: "organisations",
    label: "Organisations",
    Icon: IconBuildings,
    needs: ["operator"],
    load: async () => (await import("@/access/OrganisationsPage")).OrganisationsPage,
  },
  {
    path: "installation",
    label: "Installation",
    Icon: IconServerCog,
    needs: ["operator"],
    load: async () => (await import("@/access/InstallationPage")).InstallationPage,
  },
];
