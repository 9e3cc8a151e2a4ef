/** The pages that list agents, prompts, tools, models and connections. All five are one component. */

import { Alert, Anchor, Badge, Button, Code, Group, Paper, Table, Text } from "@mantine/core";
import { notifications } from "@mantine/notifications";
import { IconAlertTriangle, IconCheck, IconInfoCircle, IconPlus, IconX } from "@tabler/icons-react";
import { useMutation, useQuery, useQueryClient } from "@tanstack/react-query";
import { type ComponentType, type ReactNode, useEffect, useState } from "react";

import { api, body } from "@/api/client";
import { useMay } from "@/api/permissions";
import { Empty, ErrorAlert, Loaded } from "@/parts/Loaded";
import { Page } from "@/parts/Page";

import { DeleteButton } from "./DeleteButton";
import { EntryDrawer } from "./EntryDrawer";
import { AGENTS, CONNECTIONS, type EntryKind, MODELS, PROMPTS, TOOLS } from "./entryKinds";

type EntriesPageProps = { entryKind: EntryKind; above?: ReactNode; Action?: ComponentType<{ name: string }> };

function EntriesPage({ entryKind, above, Action }: EntriesPageProps) {
  const collection = `${entryKind.kind}s`;
  const mayChange = useMay()(
    entryKind.kind === "model" || entryKind.kind === "connection" ? "secrets" : "library",
  );
  const query = useQuery({ queryKey: [collection, "list"], queryFn: entryKind.list });
  const [editing, setEditing] = useState<{ name: string | null } | null>(null);
  return (
    <Page
      title={entryKind.title}
      description={entryKind.about}
      actions={
        mayChange && (
          <Button leftSection={<IconPlus size={16} />} onClick={() => setEditing({ name: null })}>
            New {entryKind.kind}
          </Button>
        )
      }
    >
      {above}
      <Paper withBorder>
        <Loaded query={query}>
          {(entries) =>
            entries.length === 0 ? (
              <Empty Icon={entryKind.Icon} title={`No ${collection} yet`}>
                {mayChange && "Add one here, and workflows can use it by its name."}
              </Empty>
            ) : (
              <Table aria-label={entryKind.title} style={{ overflowWrap: "anywhere" }}>
                <Table.Thead>
                  <Table.Tr>
                    <Table.Th>Name</Table.Th>
                    <Table.Th visibleFrom="xs" w="25%">
                      {entryKind.detail}
                    </Table.Th>
                    <Table.Th aria-label="Actions" w={1} />
                  </Table.Tr>
                </Table.Thead>
                <Table.Tbody>
                  {entries.map(({ name, description, detail }) => (
                    <Table.Tr key={name}>
                      <Table.Td>
                        <Anchor
                          component="button"
                          size="sm"
                          fw={600}
                          ta="left"
                          onClick={() => setEditing({ name })}
                        >
                          {name}
                        </Anchor>
                        <Text size="xs" c="dimmed" lineClamp={2}>
                          {description}
                        </Text>
                      </Table.Td>
                      <Table.Td visibleFrom="xs">
                        <Badge color="gray">{detail ?? "default"}</Badge>
                      </Table.Td>
                      <Table.Td>
                        {mayChange && (
                          <Group gap={6} wrap="nowrap" w="max-content">
                            {Action && <Action name={name} />}
                            <Button
                              size="xs"
                              variant="default"
                              aria-label={`Edit ${name}`}
                              onClick={() => setEditing({ name })}
                            >
                              Edit
                            </Button>
                            <DeleteButton kind={entryKind.kind} name={name} remove={entryKind.remove}>
                              {entryKind.afterDeleting}
                            </DeleteButton>
                          </Group>
                        )}
                      </Table.Td>
                    </Table.Tr>
                  ))}
                </Table.Tbody>
              </Table>
            )
          }
        </Loaded>
      </Paper>
      {editing && (
        <EntryDrawer
          entryKind={entryKind}
          name={editing.name}
          readOnly={!mayChange}
          onClose={() => setEditing(null)}
        />
      )}
    </Page>
  );
}

function ConnectionTest({ name }: { name: string }) {
  const id = `test of ${name}`;
  const test = useMutation({
    mutationFn: () => body(api.POST("/api/connections/{name}/test", { params: { path: { name } } })),
    onMutate: () => notifications.hide(id),
    onSuccess: ({ ok, message }) =>
      notifications.show({
        id,
        title: ok ? `${name} works` : `${name} does not work`,
        message,
        color: ok ? "teal" : "red",
        icon: ok ? <IconCheck size={18} /> : <IconX size={18} />,
        autoClose: ok && 8_000,
      }),
  });
  return (
    <Button
      size="xs"
      variant="default"
      aria-label={`Test ${name}`}
      loading={test.isPending}
      onClick={() => test.mutate()}
    >
      Test
    </Button>
  );
}

function DefaultModel() {
  const { data, error } = useQuery({
    queryKey: ["models", "the default"],
    queryFn: () => body(api.GET("/api/default-model")),
  });
  const queryClient = useQueryClient();
  // The top bar says whether the default model is scripted.
  useEffect(() => void queryClient.invalidateQueries({ queryKey: ["me"] }), [queryClient, data?.model]);
  if (!data) return <ErrorAlert error={error} />;
  if (!data.model)
    return (
      <Alert color="yellow" icon={<IconAlertTriangle size={18} />} title="There is no default model">
        A step that names no model will fail. Add a model named <Code>default</Code>, or start the server with{" "}
        <Code>DAGWRIGHT_MODEL</Code>.
      </Alert>
    );
  const isScripted = data.model === "scripted" && !data.base_url;
  const title = `The default model is ${data.model}${data.base_url ? `, at ${data.base_url}` : ""}`;
  return (
    <Alert color={isScripted ? "yellow" : undefined} icon={<IconInfoCircle size={18} />} title={title}>
      {isScripted
        ? "It replays replies that were written beforehand."
        : "It answers where no model is named."}{" "}
      {data.from_settings ? (
        <>
          It is the installation's. To use another, add a model named <Code>default</Code>.
        </>
      ) : (
        <>
          It is the model named <Code>default</Code> below.
        </>
      )}
    </Alert>
  );
}

export const AgentsPage = () => <EntriesPage entryKind={AGENTS} />;
export const PromptsPage = () => <EntriesPage entryKind={PROMPTS} />;
export const ToolsPage = () => <EntriesPage entryKind={TOOLS} />;
export const ModelsPage = () => <EntriesPage entryKind={MODELS} above={<DefaultModel />} />;
export const ConnectionsPage = () => <EntriesPage entryKind={CONNECTIONS} Action={ConnectionTest} />;
