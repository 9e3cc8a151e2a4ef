/** The list of knowledge bases, or the one that the URL's `base` names. */

import { Anchor, Button, Paper, Table, Text } from "@mantine/core";
import { IconBook2, IconPlus } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { Link, useNavigate, useSearchParams } from "react-router";

import { addresses } from "@/api/addresses";
import { api, body } from "@/api/client";
import { useMay } from "@/api/permissions";
import { count } from "@/parts/format";
import { Empty, Loaded } from "@/parts/Loaded";
import { clickableRow, Listing, Page } from "@/parts/Page";
import { Ago } from "@/parts/time";

import { BasePage } from "./BasePage";
import { openSettings, searchMethod } from "./settings";

export function KnowledgePage() {
  const name = useSearchParams()[0].get("base");
  return name ? <BasePage key={name} name={name} /> : <Bases />;
}

function Bases() {
  const navigate = useNavigate();
  const mayChange = useMay()("library");
  const query = useQuery({ queryKey: ["knowledge", "list"], queryFn: () => body(api.GET("/api/knowledge")) });
  const open = (name: string) => navigate(addresses.knowledge(name));
  return (
    <Page
      title="Knowledge"
      description="Documents that agents search and cite, with a tool of the kind knowledge."
      actions={
        mayChange && (
          <Button leftSection={<IconPlus size={16} />} onClick={() => openSettings(null, open)}>
            New knowledge base
          </Button>
        )
      }
    >
      <Paper withBorder>
        <Loaded query={query}>
          {({ items }) =>
            items.length === 0 ? (
              <Empty Icon={IconBook2} title="No knowledge bases yet">
                {mayChange && "Create one, and add your documents to it. It needs no model."}
              </Empty>
            ) : (
              <Listing label="Knowledge bases" columns={["Name", "Documents", "Search", "Changed"]}>
                {items.map((base) => (
                  <Table.Tr key={base.name} {...clickableRow(() => open(base.name))}>
                    <Table.Td>
                      <Anchor component={Link} to={addresses.knowledge(base.name)} size="sm" fw={600}>
                        {base.name}
                      </Anchor>
                      <Text size="xs" c="dimmed" lineClamp={2}>
                        {base.description}
                      </Text>
                    </Table.Td>
                    <Table.Td>
                      {count(base.documents)}
                      {base.indexing > 0 && `, ${count(base.indexing)} being indexed`}
                      {base.failed > 0 && `, ${count(base.failed)} failed`}
                    </Table.Td>
                    <Table.Td>{searchMethod(base)}</Table.Td>
                    <Table.Td>
                      <Ago at={base.updated_at} />
                    </Table.Td>
                  </Table.Tr>
                ))}
              </Listing>
            )
          }
        </Loaded>
      </Paper>
    </Page>
  );
}
