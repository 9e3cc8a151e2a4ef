/** The operator's list of organisations, with their capabilities, allowed networks and monthly caps. */

import {
  Badge,
  Button,
  Group,
  Menu,
  Paper,
  SimpleGrid,
  Table,
  TagsInput,
  Text,
  TextInput,
} from "@mantine/core";
import { useSetState } from "@mantine/hooks";
import { modals } from "@mantine/modals";
import { IconPlus } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";

import { api, body, type Schemas } from "@/api/client";
import { DialogForm } from "@/parts/dialogs";
import { count } from "@/parts/format";
import { NameInput, NewPassword } from "@/parts/inputs";
import { Loaded } from "@/parts/Loaded";
import { Listing, Page } from "@/parts/Page";
import { CapMeters, editCaps } from "@/usage/caps";
import { amountUsed } from "@/usage/measures";

import { CapabilityChoice, CapabilityList, useCapabilities } from "./capabilities";
import { RowMenu } from "./rows";

/** Edits `old`, or creates an organisation with its first admin if there is none. */
function OrganisationForm({ old }: { old?: Schemas["OrganisationDocument"] }) {
  const everything = useCapabilities().map((capability) => capability.name);
  const [name, setName] = useState("");
  const [admin, changeAdmin] = useSetState({ name: "", password: "" });
  const [changes, change] = useSetState<Schemas["OrganisationChange"]>({});
  const send = async () =>
    old
      ? api.PATCH("/api/organisations/{name}", { params: { path: { name: old.name } }, body: changes })
      : api.POST("/api/organisations", {
          body: { ...changes, name: name.trim(), admin: { ...admin, name: admin.name.trim() } },
        });
  return (
    <DialogForm
      verb={old ? "Save" : "Create"}
      send={send}
      invalidates={["organisations", "capabilities", "me"]}
    >
      {!old && (
        <>
          <TextInput
            label="Name"
            description="Small letters, digits and hyphens. Members type it to sign in, and it cannot be changed."
            required
            data-autofocus
            autoComplete="off"
            autoCapitalize="none"
            spellCheck={false}
            value={name}
            onChange={(event) => setName(event.currentTarget.value)}
          />
          <SimpleGrid cols={{ base: 1, xs: 2 }}>
            <NameInput
              label="First admin"
              data-autofocus={undefined}
              value={admin.name}
              onChange={(text) => changeAdmin({ name: text })}
            />
            <NewPassword
              label="Their password"
              value={admin.password}
              onChange={(password) => changeAdmin({ password })}
            />
          </SimpleGrid>
        </>
      )}
      <CapabilityChoice
        value={changes.capabilities ?? old?.capabilities ?? everything}
        onChange={(capabilities) => change({ capabilities })}
      />
      {!old?.is_own && (
        <TagsInput
          label="Allowed networks"
          description="Its tools, connections and models reach public addresses, and these networks and hosts."
          placeholder="10.2.0.0/16 or *.corp.example"
          splitChars={[",", " "]}
          value={changes.allowed_networks ?? old?.allowed_networks ?? []}
          onChange={(allowed_networks) => change({ allowed_networks })}
        />
      )}
    </DialogForm>
  );
}

function OrganisationRow({ organisation }: { organisation: Schemas["OrganisationDocument"] }) {
  const { name, is_own, capabilities, allowed_networks } = organisation;
  const { data: holder } = useQuery({
    queryKey: ["caps", "of the organisation", name],
    queryFn: () => body(api.GET("/api/organisations/{name}/caps", { params: { path: { name } } })),
  });
  const change = () =>
    modals.open({ title: `Change ${name}`, size: "lg", children: <OrganisationForm old={organisation} /> });
  return (
    <Table.Tr>
      <Table.Td>
        <Group gap={6}>
          <Text size="sm" fw={600}>
            {name}
          </Text>
          {is_own && <Badge size="sm">Yours</Badge>}
        </Group>
        {holder && (
          <Text size="xs" c="dimmed">
            This month: runs {count(holder.used.workflow_runs)}, cost {amountUsed("cost", holder.used)}
          </Text>
        )}
      </Table.Td>
      <Table.Td maw={200}>
        <CapabilityList given={capabilities} />
      </Table.Td>
      <Table.Td maw={220}>
        {is_own ? "Any address" : ["Public addresses", ...allowed_networks].join(", ")}
      </Table.Td>
      <Table.Td w={260}>{holder && <CapMeters holder={holder} />}</Table.Td>
      <Table.Td>
        <RowMenu name={name}>
          <Menu.Item onClick={change}>Change</Menu.Item>
          <Menu.Item onClick={() => editCaps("organisation", name)}>Monthly caps</Menu.Item>
        </RowMenu>
      </Table.Td>
    </Table.Tr>
  );
}

export function OrganisationsPage() {
  const query = useQuery({ queryKey: ["organisations"], queryFn: () => body(api.GET("/api/organisations")) });
  return (
    <Page
      title="Organisations"
      description="Each has its own workflows, runs, secrets and members, and sees nothing of another's."
      actions={
        <Button
          leftSection={<IconPlus size={16} />}
          onClick={() =>
            modals.open({ title: "New organisation", size: "lg", children: <OrganisationForm /> })
          }
        >
          New organisation
        </Button>
      }
    >
      <Paper withBorder>
        <Loaded query={query}>
          {({ items }) => (
            <Listing
              label="Organisations"
              columns={["Name", "Capabilities", "Reaches", "Monthly caps"]}
              hasActions
            >
              {items.map((organisation) => (
                <OrganisationRow key={organisation.name} organisation={organisation} />
              ))}
            </Listing>
          )}
        </Loaded>
      </Paper>
    </Page>
  );
}
