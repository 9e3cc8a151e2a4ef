/** The organisation's API keys: create, change, rotate and revoke them. */

import { Button, Checkbox, Code, Menu, Paper, Stack, Table, Text } from "@mantine/core";
import { useSetState } from "@mantine/hooks";
import { modals } from "@mantine/modals";
import { IconPlus } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";

import { api, body, type Schemas } from "@/api/client";
import { type Capability, useMe } from "@/api/permissions";
import { DialogForm } from "@/parts/dialogs";
import { CopyField, NameInput } from "@/parts/inputs";
import { Loaded } from "@/parts/Loaded";
import { Listing, Page } from "@/parts/Page";
import { editCaps } from "@/usage/caps";

import { CapabilityChoice, CapabilityList } from "./capabilities";
import { LimitFields, LimitLines, type Limits } from "./limits";
import { askToEndAccess, HolderName, HolderState, RowMenu } from "./rows";

function showToken({ name, token }: Schemas["KeyWithToken"]): void {
  modals.open({
    title: `The token of ${name}`,
    size: "lg",
    closeOnClickOutside: false,
    closeOnEscape: false,
    withCloseButton: false,
    children: (
      <Stack>
        <CopyField
          label="Token"
          description="Copy it now. Only its hash is stored, so it is never shown again."
          value={token}
        />
        <Button ml="auto" onClick={() => modals.closeAll()}>
          Done
        </Button>
      </Stack>
    ),
  });
}

type Rights = Limits & { capabilities: Capability[] };

/** Edits `old`, or creates a key if there is none. A new key starts with the user's own limits. */
function KeyForm({ old }: { old?: Schemas["KeyDocument"] }) {
  const me = useMe();
  const [name, setName] = useState("");
  const [isPerson, setIsPerson] = useState(false);
  const usual = me.capabilities.filter((each) => each === "read" || each === "runs" || each === "threads");
  const [changes, change] = useSetState<Partial<Rights>>(old ? {} : { capabilities: usual });
  const rights = { ...(old ?? me), ...changes };

  async function send() {
    if (!old)
      return body(api.POST("/api/keys", { body: { name: name.trim(), is_person: isPerson, ...changes } }));
    await api.PATCH("/api/keys/{name}", { params: { path: { name: old.name } }, body: changes });
    return null;
  }

  return (
    <DialogForm
      verb={old ? "Save" : "Create"}
      send={send}
      invalidates={["keys", "caps", "me"]}
      onDone={(made) => made && showToken(made)}
    >
      {!old && <NameInput value={name} onChange={setName} />}
      <CapabilityChoice
        marksSwitchedOff
        value={rights.capabilities}
        onChange={(capabilities) => change({ capabilities })}
      />
      <LimitFields value={rights} onChange={change} />
      {!old && rights.capabilities.includes("decisions") && (
        <Checkbox
          label="It stands for a person"
          description="Then it may answer what is asked of a human."
          checked={isPerson}
          onChange={(event) => setIsPerson(event.currentTarget.checked)}
        />
      )}
    </DialogForm>
  );
}

function KeyRow({ holder }: { holder: Schemas["KeyDocument"] }) {
  const me = useMe();
  const { name } = holder;
  const params = { path: { name } };
  const [isOperatorKey, isRevoked] = [name === "operator", holder.state === "revoked"];

  const change = () =>
    modals.open({ title: `Change ${name}`, size: "lg", children: <KeyForm old={holder} /> });
  const rotate = () =>
    modals.open({
      title: `Give "${name}" a new token?`,
      children: (
        <DialogForm
          verb="Rotate"
          send={() => body(api.POST("/api/keys/{name}/rotate", { params }))}
          invalidates={["keys"]}
          onDone={showToken}
        >
          <Text size="sm">
            {isRevoked
              ? "The key is no longer revoked then, so its triggers start runs again. The old token stays void."
              : "The old token stops working at once. Its runs and triggers go on."}
          </Text>
        </DialogForm>
      ),
    });
  const revoke = () =>
    askToEndAccess({
      verb: "Revoke",
      name,
      consequence:
        "Its requests are refused at once, its runs fail at their next step, and its triggers start no more." +
        (name === me.name ? " You are signed in with it, and will be signed out." : ""),
      send: (query) => api.DELETE("/api/keys/{name}", { params: { ...params, query } }),
    });

  return (
    <Table.Tr>
      <Table.Td>
        <HolderName holder={holder} />
      </Table.Td>
      <Table.Td>
        <CapabilityList given={holder.capabilities} />
      </Table.Td>
      <Table.Td maw={280}>
        <LimitLines holder={holder} />
      </Table.Td>
      <Table.Td>
        <HolderState holder={holder} />
      </Table.Td>
      <Table.Td>
        {(!isOperatorKey || me.is_operator) && (
          <RowMenu name={name}>
            {!isOperatorKey && <Menu.Item onClick={change}>Change</Menu.Item>}
            <Menu.Item onClick={() => editCaps("key", name)}>Monthly caps</Menu.Item>
            <Menu.Item onClick={rotate}>Rotate</Menu.Item>
            {!isOperatorKey && !isRevoked && (
              <Menu.Item color="red" onClick={revoke}>
                Revoke
              </Menu.Item>
            )}
          </RowMenu>
        )}
      </Table.Td>
    </Table.Tr>
  );
}

export function KeysPage() {
  const query = useQuery({ queryKey: ["keys"], queryFn: () => body(api.GET("/api/keys")) });
  return (
    <Page
      title="Keys"
      description={
        <>
          A program sends one as <Code>Authorization: Bearer TOKEN</Code>, and its runs may do only what that
          key may.
        </>
      }
      actions={
        <Button
          leftSection={<IconPlus size={16} />}
          onClick={() => modals.open({ title: "New key", size: "lg", children: <KeyForm /> })}
        >
          New key
        </Button>
      }
    >
      <Paper withBorder>
        <Loaded query={query}>
          {({ items }) => (
            <Listing label="Keys" columns={["Name", "Capabilities", "Limits", "State"]} hasActions>
              {items
                .toSorted((one, other) => Number(one.state === "revoked") - Number(other.state === "revoked"))
                .map((key) => (
                  <KeyRow key={key.name} holder={key} />
                ))}
            </Listing>
          )}
        </Loaded>
      </Paper>
    </Page>
  );
}
