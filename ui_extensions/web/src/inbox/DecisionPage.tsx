/** The page of a single decision. */

import { Button } from "@mantine/core";
import { IconInbox } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { Link, useParams } from "react-router";

import { Loaded } from "@/parts/Loaded";
import { Page } from "@/parts/Page";

import { decisionQuery } from "./decision";
import { DecisionCard } from "./DecisionCard";

export function DecisionPage() {
  const query = useQuery(decisionQuery(useParams().id!));
  return (
    <Page
      title="Decision"
      width={820}
      actions={
        <Button component={Link} to="/inbox" variant="default" leftSection={<IconInbox size={16} />}>
          All decisions
        </Button>
      }
    >
      <Loaded query={query}>
        {(decision) => <DecisionCard key={decision.id} decision={decision} alone />}
      </Loaded>
    </Page>
  );
}
