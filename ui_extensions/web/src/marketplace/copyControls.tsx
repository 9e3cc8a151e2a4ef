/** A marketplace copy's status badge and Run button, for use in lists. */

import { Badge, Button } from "@mantine/core";
import {
  IconBan,
  IconClockX,
  IconLink,
  IconLock,
  IconPlayerPlay,
  IconRefresh,
  IconUnlink,
} from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";

import { api, body, type Schemas } from "@/api/client";

const LOOKS = {
  linked: { word: "Linked", color: "blue", Icon: IconLink },
  sealed: { word: "Sealed", color: "blue", Icon: IconLock },
  update: { word: "Update waits", color: "yellow", Icon: IconRefresh },
  lapsed: { word: "Lapsed", color: "orange", Icon: IconClockX },
  withdrawn: { word: "Withdrawn", color: "red", Icon: IconBan },
  removed: { word: "Removed", color: "red", Icon: IconBan },
  detached: { word: "Detached", color: "gray", Icon: IconUnlink },
};

export function CopyBadge({ copy }: { copy: Schemas["CopySummary"] }) {
  const linked = copy.has_update ? "update" : copy.sealed ? "sealed" : "linked";
  const { word, color, Icon } = LOOKS[copy.status === "linked" ? linked : copy.status];
  return (
    <Badge
      size="sm"
      color={color}
      miw="max-content"
      leftSection={<Icon size={11} aria-hidden />}
      title={`A copy of ${copy.publisher}/${copy.publication}`}
    >
      {word}
    </Badge>
  );
}

/** The list's Run button for a copy, whose definition may be sealed. */
export function RunCopy({ name }: { name: string }) {
  const opening = useMutation({
    async mutationFn() {
      const copy = await body(api.GET("/api/copies/{name}", { params: { path: { name } } }));
      (await import("./StartForm")).askToStart(copy);
    },
  });
  return (
    <Button
      size="xs"
      variant="default"
      aria-label={`Run ${name}`}
      leftSection={<IconPlayerPlay size={14} />}
      onClick={() => opening.mutate()}
    >
      Run
    </Button>
  );
}
