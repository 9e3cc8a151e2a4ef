/** Table cells and actions shared by the pages for keys, members and organisations. */

import { ActionIcon, Alert, Badge, Checkbox, Group, Menu, Stack, Text } from "@mantine/core";
import { modals } from "@mantine/modals";
import { IconBan, IconCircleCheck, IconClockX, IconDots, IconKey } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";

import { api, body } from "@/api/client";
import { useMe } from "@/api/permissions";
import { DialogForm } from "@/parts/dialogs";
import { Loaded } from "@/parts/Loaded";
import { Ago } from "@/parts/time";

type HolderNameProps = { holder: { name: string; made_by: string | null; created_at: string } };

export function HolderName({ holder: { name, made_by, created_at } }: HolderNameProps) {
  const me = useMe();
  return (
    <>
      <Group gap={6}>
        <Text size="sm" fw={600} style={{ overflowWrap: "anywhere" }}>
          {name}
        </Text>
        {name === me.name && <Badge size="sm">You</Badge>}
      </Group>
      <Text size="xs" c="dimmed">
        Added <Ago at={created_at} />
        {made_by && ` by ${made_by}`}
      </Text>
    </>
  );
}

const STATES = {
  active: { word: "Active", color: "teal", Icon: IconCircleCheck },
  expired: { word: "Expired", color: "orange", Icon: IconClockX },
  revoked: { word: "Revoked", color: "gray", Icon: IconBan },
};

export function HolderState({
  holder,
}: {
  holder: { state: keyof typeof STATES; expires_at: string | null };
}) {
  const { word, color, Icon } = STATES[holder.state];
  return (
    <>
      <Badge color={color} leftSection={<Icon size={13} aria-hidden />} miw="max-content">
        {word}
      </Badge>
      {holder.expires_at && holder.state !== "revoked" && (
        <Text size="xs" c="dimmed" style={{ whiteSpace: "nowrap" }}>
          {holder.state === "active" && "Expires "}
          <Ago at={holder.expires_at} />
        </Text>
      )}
    </>
  );
}

export function RowMenu({ name, children }: { name: string; children: ReactNode }) {
  return (
    <Menu position="bottom-end" width={200}>
      <Menu.Target>
        <ActionIcon variant="subtle" color="gray" aria-label={`Actions for ${name}`}>
          <IconDots size={16} />
        </ActionIcon>
      </Menu.Target>
      <Menu.Dropdown>{children}</Menu.Dropdown>
    </Menu>
  );
}

type EndAccessProps = {
  verb: string;
  name: string;
  /** The consequence, in a sentence for the user. */
  consequence: string;
  send: (query: { revoke_keys: boolean }) => Promise<unknown>;
};

/** Asks before a member is removed or a key revoked, and offers to revoke the keys that they made. */
export function askToEndAccess(props: EndAccessProps): void {
  modals.open({ title: `${props.verb} "${props.name}"?`, children: <EndAccessForm {...props} /> });
}

function EndAccessForm({ verb, name, consequence, send }: EndAccessProps) {
  const me = useMe();
  const [revokesKeys, setRevokesKeys] = useState(false);
  const made = useQuery({
    queryKey: ["keys made", name],
    queryFn: () => body(api.GET("/api/keys", { params: { query: { made_by: name } } })),
    select: ({ items }) => items.map((key) => key.name),
    gcTime: 0,
  });
  return (
    <Loaded query={made}>
      {(names) => (
        <DialogForm
          verb={verb}
          color="red"
          send={() => send({ revoke_keys: revokesKeys })}
          invalidates={["members", "keys"]}
        >
          <Text size="sm">{consequence}</Text>
          {names.length > 0 && (
            <Alert color="yellow" icon={<IconKey />} title={`Keys that ${name} made`}>
              <Stack gap="xs">
                <Text size="sm" fw={600} style={{ overflowWrap: "anywhere" }}>
                  {names.join(", ")}
                </Text>
                <Text size="sm">
                  Whoever made a key has seen its token, which works until you rotate or revoke the key.
                </Text>
                <Checkbox
                  label="Revoke these keys too"
                  description={
                    "Their runs and triggers stop." +
                    (names.includes(me.name) ? " You are signed in with one, and will be signed out." : "")
                  }
                  checked={revokesKeys}
                  onChange={(event) => setRevokesKeys(event.currentTarget.checked)}
                />
              </Stack>
            </Alert>
          )}
        </DialogForm>
      )}
    </Loaded>
  );
}
