/** The operator's switches, which turn a capability off for every organisation. */

import { Button, Paper, Stack, Text } from "@mantine/core";
import { notifications } from "@mantine/notifications";
import { useMutation, useQuery, useQueryClient } from "@tanstack/react-query";
import { useState } from "react";

import { api, body } from "@/api/client";
import type { Capability } from "@/api/permissions";
import { Loaded } from "@/parts/Loaded";
import { Page } from "@/parts/Page";

import { CapabilityChoice } from "./capabilities";

export function InstallationPage() {
  const queryClient = useQueryClient();
  const query = useQuery({ queryKey: ["installation"], queryFn: () => body(api.GET("/api/installation")) });
  const [chosen, setChosen] = useState<Capability[] | null>(null);
  const save = useMutation({
    mutationFn: (capabilities: Capability[]) => api.PUT("/api/installation", { body: { capabilities } }),
    async onSuccess() {
      await queryClient.invalidateQueries();
      setChosen(null);
      notifications.show({ message: "The switches are saved." });
    },
  });
  return (
    <Page
      title="Installation"
      description="What is switched off here is off for every organisation, from its next step on."
    >
      <Paper withBorder p="md">
        <Loaded query={query}>
          {({ capabilities }) => (
            <Stack>
              <CapabilityChoice value={chosen ?? capabilities} onChange={setChosen} />
              <Text size="xs" c="dimmed">
                The switches hold for you too, except that you keep read and admin.
              </Text>
              <Button
                mr="auto"
                disabled={!chosen}
                loading={save.isPending}
                onClick={() => save.mutate(chosen!)}
              >
                Save
              </Button>
            </Stack>
          )}
        </Loaded>
      </Paper>
    </Page>
  );
}
