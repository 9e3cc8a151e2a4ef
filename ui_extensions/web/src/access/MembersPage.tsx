/** The organisation's members: add and remove them, and set their roles, limits and passwords. */

import { Button, Menu, Paper, Radio, SimpleGrid, Table } from "@mantine/core";
import { useSetState } from "@mantine/hooks";
import { modals } from "@mantine/modals";
import { notifications } from "@mantine/notifications";
import { IconPlus, IconUsers } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";

import { api, body, type Schemas } from "@/api/client";
import { useMe } from "@/api/permissions";
import { DialogForm } from "@/parts/dialogs";
import { CopyField, NameInput, NewPassword } from "@/parts/inputs";
import { Empty, Loaded } from "@/parts/Loaded";
import { Listing, Page } from "@/parts/Page";
import { editCaps } from "@/usage/caps";

import { LimitFields, LimitLines, type Limits } from "./limits";
import { askToEndAccess, HolderName, HolderState, RowMenu } from "./rows";

type Role = Schemas["MemberDocument"]["role"];

const ROLES: Record<Role, { word: string; meaning: string }> = {
  viewer: { word: "Viewer", meaning: "Reads workflows, runs and usage." },
  decider: { word: "Decider", meaning: "Also answers decisions." },
  builder: { word: "Builder", meaning: "Also edits, publishes and runs workflows." },
  admin: { word: "Admin", meaning: "Also manages secrets, members, keys and caps." },
};

/** Edits `old`, or adds a member if there is none. A new member starts with the user's own limits. */
function MemberForm({ old }: { old?: Schemas["MemberDocument"] }) {
  const me = useMe();
  const [name, setName] = useState("");
  const [password, setPassword] = useState("");
  const [changes, change] = useSetState<Partial<Limits & { role: Role }>>({});
  const role = changes.role ?? old?.role ?? "viewer";
  const send = async () =>
    old
      ? api.PATCH("/api/members/{name}", { params: { path: { name: old.name } }, body: changes })
      : api.POST("/api/members", { body: { ...changes, name: name.trim(), password, role } });
  return (
    <DialogForm verb={old ? "Save" : "Add"} send={send} invalidates={["members", "caps"]}>
      {!old && (
        <SimpleGrid cols={{ base: 1, xs: 2 }}>
          <NameInput value={name} onChange={setName} />
          <NewPassword value={password} onChange={setPassword} />
        </SimpleGrid>
      )}
      <Radio.Group label="Role" value={role} onChange={(chosen) => change({ role: chosen as Role })}>
        <SimpleGrid cols={{ base: 1, xs: 2 }} verticalSpacing="xs" mt={6}>
          {Object.entries(ROLES).map(([value, { word, meaning }]) => (
            <Radio
              key={value}
              value={value}
              label={word}
              description={meaning}
              styles={{ description: { marginTop: 0 } }}
            />
          ))}
        </SimpleGrid>
      </Radio.Group>
      <LimitFields value={{ ...(old ?? me), ...changes }} onChange={change} />
    </DialogForm>
  );
}

function MemberPasswordForm({ name }: { name: string }) {
  const [password, setPassword] = useState("");
  return (
    <DialogForm
      send={() => api.PATCH("/api/members/{name}", { params: { path: { name } }, body: { password } })}
      invalidates={[]}
      onDone={() =>
        notifications.show({ message: `${name} has a new password, and is signed out everywhere.` })
      }
    >
      <NewPassword data-autofocus value={password} onChange={setPassword} />
    </DialogForm>
  );
}

function MemberRow({ member }: { member: Schemas["MemberDocument"] }) {
  const { name } = member;
  const isAnother = name !== useMe().name;

  const change = () =>
    modals.open({ title: `Change ${name}`, size: "lg", children: <MemberForm old={member} /> });
  const setPassword = () =>
    modals.open({ title: `New password for ${name}`, children: <MemberPasswordForm name={name} /> });
  const remove = () =>
    askToEndAccess({
      verb: "Remove",
      name,
      consequence:
        "They are signed out at once. The runs and triggers that act as them stop, among them the triggers " +
        "of workflows that they last published.",
      send: (query) => api.DELETE("/api/members/{name}", { params: { path: { name }, query } }),
    });

  return (
    <Table.Tr>
      <Table.Td>
        <HolderName holder={member} />
      </Table.Td>
      <Table.Td>{ROLES[member.role].word}</Table.Td>
      <Table.Td maw={280}>
        <LimitLines holder={member} />
      </Table.Td>
      <Table.Td>
        <HolderState holder={member} />
      </Table.Td>
      <Table.Td>
        <RowMenu name={name}>
          {isAnother && <Menu.Item onClick={change}>Change</Menu.Item>}
          <Menu.Item onClick={() => editCaps("key", name)}>Monthly caps</Menu.Item>
          {isAnother && (
            <>
              <Menu.Item onClick={setPassword}>Set a password</Menu.Item>
              <Menu.Item color="red" onClick={remove}>
                Remove
              </Menu.Item>
            </>
          )}
        </RowMenu>
      </Table.Td>
    </Table.Tr>
  );
}

export function MembersPage() {
  const { organisation } = useMe();
  const query = useQuery({ queryKey: ["members"], queryFn: () => body(api.GET("/api/members")) });
  return (
    <Page
      title="Members"
      description={`The people who sign in to the organisation "${organisation}" with a password.`}
      actions={
        <Button
          leftSection={<IconPlus size={16} />}
          onClick={() => modals.open({ title: "New member", size: "lg", children: <MemberForm /> })}
        >
          New member
        </Button>
      }
    >
      <Paper withBorder>
        <Loaded query={query}>
          {({ items }) =>
            items.length === 0 ? (
              <Empty Icon={IconUsers} title="No members yet">
                Add one for each person, so that runs, answers and the audit log show who did what.
              </Empty>
            ) : (
              <Listing label="Members" columns={["Name", "Role", "Limits", "State"]} hasActions>
                {items.map((member) => (
                  <MemberRow key={member.name} member={member} />
                ))}
              </Listing>
            )
          }
        </Loaded>
      </Paper>
      <CopyField
        label="Sign-in page"
        description="Send it to a new member. It fills the organisation in."
        value={`${location.origin}/sign-in?${new URLSearchParams({ organisation })}`}
      />
    </Page>
  );
}
