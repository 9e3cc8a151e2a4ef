/** The word, colour and icon of each run and step status. */

import { Badge, type BadgeProps } from "@mantine/core";
import {
  type Icon,
  IconBan,
  IconCircleCheck,
  IconCircleDashed,
  IconCircleX,
  IconClockX,
  IconHourglass,
  IconPlayerPause,
  IconPlayerTrackNext,
  IconProgress,
} from "@tabler/icons-react";

import type { Schemas } from "@/api/client";

export type Status = Schemas["RunSummary"]["status"] | Schemas["StepDocument"]["status"];

export const STATUSES: Record<Status, { word: string; color: string; Icon: Icon }> = {
  queued: { word: "Queued", color: "gray", Icon: IconCircleDashed },
  running: { word: "Running", color: "blue", Icon: IconProgress },
  waiting: { word: "Waiting", color: "yellow", Icon: IconHourglass },
  paused: { word: "Paused", color: "grape", Icon: IconPlayerPause },
  succeeded: { word: "Succeeded", color: "teal", Icon: IconCircleCheck },
  failed: { word: "Failed", color: "red", Icon: IconCircleX },
  skipped: { word: "Skipped", color: "gray", Icon: IconPlayerTrackNext },
  cancelled: { word: "Cancelled", color: "gray", Icon: IconBan },
  expired: { word: "Expired", color: "orange", Icon: IconClockX },
};

export function isOpen(status: Status): boolean {
  return ["queued", "running", "waiting", "paused"].includes(status);
}

export function StatusBadge({ status, ...badge }: BadgeProps & { status: Status }) {
  const { word, color, Icon } = STATUSES[status];
  return (
    <Badge color={color} leftSection={<Icon size={13} aria-hidden />} miw="max-content" {...badge}>
      {word}
    </Badge>
  );
}
