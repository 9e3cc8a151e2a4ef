/** The dialog that previews the example workflows and starts a draft from one. */

import { Button, Flex, Group, Modal, NavLink, Paper, Stack, Text } from "@mantine/core";
import { useMutation, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useNavigate } from "react-router";

import { addresses } from "@/api/addresses";
import { api, body, type Schemas } from "@/api/client";
import { Graph } from "@/graph/Graph";
import { NameInput } from "@/parts/inputs";
import { ErrorAlert, Loaded } from "@/parts/Loaded";

const LIST = new Intl.ListFormat("en");

function ExampleForm({ example }: { example: Schemas["Example"] }) {
  const { needs, publishes } = example;
  const [name, setName] = useState(example.free_name);
  const navigate = useNavigate();
  const copy = useMutation({
    mutationFn: () =>
      body(
        api.POST("/api/examples/{example}/copies", {
          params: { path: { example: example.name } },
          body: { name: name.trim() },
        }),
      ),
    meta: { showsError: true },
    onSuccess: (draft) => navigate(addresses.workflow(draft.name)),
  });
  return (
    <Stack gap="sm" flex={1} miw={0}>
      <Stack gap={2} mih={42}>
        <Text size="sm" fw={550}>
          {example.description}
        </Text>
        <Text size="xs" c="dimmed">
          {needs.length > 0 && `It needs ${LIST.format(needs)}. `}
          {publishes.length > 0 &&
            `It starts ${LIST.format(publishes)}, which will be published with the copy.`}
        </Text>
      </Stack>
      <Paper withBorder h={360} style={{ overflow: "hidden" }}>
        <Graph definition={example.definition} label={`Graph of ${example.name}`} />
      </Paper>
      <ErrorAlert error={copy.error} />
      <Group
        component="form"
        align="flex-end"
        gap="xs"
        onSubmit={(event) => {
          event.preventDefault();
          copy.mutate();
        }}
      >
        <NameInput value={name} onChange={setName} flex="1 1 200px" />
        <Button type="submit" loading={copy.isPending}>
          Use this example
        </Button>
      </Group>
    </Stack>
  );
}

export function ExampleDialog({ onClose }: { onClose: () => void }) {
  const query = useQuery({
    queryKey: ["examples"],
    queryFn: () => body(api.GET("/api/examples")),
    gcTime: 0,
  });
  const [selected, setSelected] = useState(0);
  return (
    <Modal opened onClose={onClose} title="Start from an example" size={1080}>
      <Loaded query={query}>
        {({ items }) => (
          <Flex gap="md" direction={{ base: "column", sm: "row" }}>
            <Stack gap={2} w={{ sm: 170 }} flex="none">
              {items.map(({ name }, index) => (
                <NavLink
                  key={name}
                  component="button"
                  label={name}
                  bdrs="md"
                  active={index === selected}
                  aria-pressed={index === selected}
                  onClick={() => setSelected(index)}
                />
              ))}
            </Stack>
            <ExampleForm key={selected} example={items[selected]!} />
          </Flex>
        )}
      </Loaded>
    </Modal>
  );
}
