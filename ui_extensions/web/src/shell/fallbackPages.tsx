/** What is shown when there is no page to show: a crash, a missing permission, an unknown URL, or "/". */

import { Button } from "@mantine/core";
import { IconAlertTriangle, IconLock, IconMapQuestion } from "@tabler/icons-react";
import { Link, Navigate, useRouteError } from "react-router";

import { Empty } from "@/parts/Loaded";

import { useSections } from "./sections";

export function Crashed() {
  const error = useRouteError();
  return (
    <Empty
      Icon={IconAlertTriangle}
      title="This page could not be shown"
      action={<Button onClick={() => location.reload()}>Load it again</Button>}
    >
      The server may be away, or may have been upgraded since this tab was opened.{" "}
      {error instanceof Error && error.message}
    </Empty>
  );
}

export function NotAllowed() {
  return (
    <Empty Icon={IconLock} title="This page is not open to you">
      Your role or key does not have what it needs.
    </Empty>
  );
}

export function NotFound() {
  return (
    <Empty
      Icon={IconMapQuestion}
      title="There is no such page"
      action={
        <Button component={Link} to="/">
          Go to the start
        </Button>
      }
    />
  );
}

/** Redirects to the first section that the user may open. */
export function Start() {
  const [first] = useSections();
  return first ? <Navigate to={first.paths[0]} replace /> : <NotAllowed />;
}
