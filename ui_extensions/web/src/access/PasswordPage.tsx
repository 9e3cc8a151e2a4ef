/** Lets a signed-in member change their own password. */

import { Button, Paper, PasswordInput, Stack } from "@mantine/core";
import { useSetState } from "@mantine/hooks";
import { notifications } from "@mantine/notifications";
import { useMutation } from "@tanstack/react-query";

import { api } from "@/api/client";
import { useMe } from "@/api/permissions";
import { NewPassword } from "@/parts/inputs";
import { ErrorAlert } from "@/parts/Loaded";
import { Page } from "@/parts/Page";

const EMPTY = { current: "", new: "", again: "" };

export function PasswordPage() {
  const me = useMe();
  const [typed, type] = useSetState(EMPTY);
  const change = useMutation({
    async mutationFn() {
      if (typed.again !== typed.new) throw new Error("The two new passwords differ.");
      await api.PUT("/api/me/password", { body: { current: typed.current, new: typed.new } });
    },
    meta: { showsError: true },
    gcTime: 0,
    onSuccess() {
      type(EMPTY);
      notifications.show({ message: "Your password is changed." });
    },
  });
  return (
    <Page title="Your password" description="Changing it signs you out of every other browser.">
      <Paper withBorder p="md" maw={440}>
        <Stack
          component="form"
          onSubmit={(event) => {
            event.preventDefault();
            change.mutate();
          }}
        >
          {/* It tells a password manager which entry to change. */}
          <input hidden readOnly autoComplete="username" value={me.name} />
          <PasswordInput
            label="Current password"
            required
            autoComplete="current-password"
            value={typed.current}
            onChange={(event) => type({ current: event.currentTarget.value })}
          />
          <NewPassword label="New password" value={typed.new} onChange={(text) => type({ new: text })} />
          <NewPassword
            label="Once more"
            description={null}
            value={typed.again}
            onChange={(again) => type({ again })}
          />
          <ErrorAlert error={change.error} />
          <Button type="submit" mr="auto" loading={change.isPending}>
            Change password
          </Button>
        </Stack>
      </Paper>
    </Page>
  );
}
