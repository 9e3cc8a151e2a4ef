/** The banner on every page while the home is on hold. Only the operator can sign in then. */

import { Alert, Anchor } from "@mantine/core";
import { IconPlayerPause } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { Link, useMatch } from "react-router";

import { api, body } from "@/api/client";
import { useMe } from "@/api/permissions";

export function HoldBanner() {
  const hold = useQuery({
    queryKey: ["hold", "banner"],
    queryFn: () => body(api.GET("/api/hold", { params: { query: { limit: 1 } } })),
    enabled: useMe().is_operator,
  });
  const isOnItsPage = useMatch("/hold");
  if (!hold.data?.on_hold || isOnItsPage) return null;
  return (
    <Alert color="yellow" radius={0} py="xs" icon={<IconPlayerPause aria-hidden />}>
      This home is on hold: no run moves, no trigger fires, and only you can sign in.{" "}
      <Anchor component={Link} to="/hold" inherit fw={600} underline="always">
        See what is open
      </Anchor>
    </Alert>
  );
}
