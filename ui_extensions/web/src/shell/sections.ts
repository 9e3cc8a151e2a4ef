/** The sections in the top bar, and who sees each. */

import {
  type Icon,
  IconBooks,
  IconBuildingStore,
  IconChartBar,
  IconInbox,
  IconPlayerPlay,
  IconSettings,
  IconSitemap,
} from "@tabler/icons-react";

import { type Permission, useMay } from "@/api/permissions";

type Section = {
  label: string;
  /** The URL prefixes that belong to it. Its link leads to the first. */
  paths: [string, ...string[]];
  Icon: Icon;
  /** The user needs at least one of these. */
  needs: Permission[];
};

const SECTIONS: Section[] = [
  { label: "Workflows", paths: ["/workflows"], Icon: IconSitemap, needs: ["read", "workflows"] },
  { label: "Runs", paths: ["/runs"], Icon: IconPlayerPlay, needs: ["read"] },
  { label: "Inbox", paths: ["/inbox", "/decisions"], Icon: IconInbox, needs: ["decisions"] },
  { label: "Library", paths: ["/library"], Icon: IconBooks, needs: ["read", "library"] },
  { label: "Marketplace", paths: ["/marketplace"], Icon: IconBuildingStore, needs: ["marketplace"] },
  { label: "Usage", paths: ["/usage"], Icon: IconChartBar, needs: ["read"] },
  {
    label: "Settings",
    paths: ["/settings"],
    Icon: IconSettings,
    needs: ["workflows", "secrets", "admin", "member"],
  },
];

export function useSections(): Section[] {
  const may = useMay();
  return SECTIONS.filter((section) => may(...section.needs));
}
