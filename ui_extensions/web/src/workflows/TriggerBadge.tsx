/** A trigger's state as a badge. */

import { Badge } from "@mantine/core";
import { IconAlertTriangle, IconBolt, IconBoltOff, IconCircleDashed } from "@tabler/icons-react";

const STATES = {
  ok: { word: "On", color: "teal", Icon: IconBolt },
  starting: { word: "Starting", color: "blue", Icon: IconCircleDashed },
  error: { word: "Failing", color: "red", Icon: IconAlertTriangle },
  off: { word: "Off", color: "gray", Icon: IconBoltOff },
};

export function TriggerBadge({ state, kind }: { state: keyof typeof STATES; kind?: string }) {
  const { word, color, Icon } = STATES[state];
  return (
    <Badge color={color} leftSection={<Icon size={13} aria-hidden />} style={{ cursor: "inherit" }}>
      {kind ? `${kind}: ${word.toLowerCase()}` : word}
    </Badge>
  );
}
