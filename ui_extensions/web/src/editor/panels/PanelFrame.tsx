/** What the side panels share: their frame, their props, and the context of the expressions in them. */

import { Group, Stack, Text, Title } from "@mantine/core";
import { createContext, type ReactNode } from "react";

import type { Problem, Schemas } from "@/api/client";
import type { Definition, EdgeDefinition } from "@/api/definition";
import { Prose } from "@/forms/layout";
import { firstExample } from "@/forms/schema";
import { fieldsOf } from "@/forms/values";

export type PanelProps = {
  workflow: string;
  definition: Definition;
  problems: Problem[];
  onChange: (next: Definition, mergeKey?: string) => void;
};

/** Where in the workflow an expression is, which determines the data that it can read. */
export type Place = { workflow: string; place: Schemas["Place"] };

export const PlaceContext = createContext<Place | undefined>(undefined);

export function upstreamOf({ edges = [] }: Definition, node: string): string[] {
  const incoming = Map.groupBy(edges, (edge) => edge.target);
  const found = new Set([node]);
  for (const each of found) for (const edge of incoming.get(each) ?? []) found.add(edge.source);
  return [...found].slice(1);
}

export function placeOf(definition: Definition, node: string, edge?: EdgeDefinition): Schemas["Place"] {
  const { nodes = [], edges = [] } = definition;
  return {
    node,
    upstream: upstreamOf(definition, node),
    edges: edge
      ? [{ source: edge.source, target: node, condition: edge.condition }]
      : edges.filter((each) => each.target === node),
    on_edge: Boolean(edge),
    items: edge ? undefined : nodes.find((each) => each.id === node)?.items,
    trigger: nodes.find((each) => each.type === "trigger")?.id,
    example: firstExample(definition.input_schema),
    variables: fieldsOf(definition.variables),
  };
}

/** The agents, prompts and tools that the workflow defines itself. */
export function inlineNames({ agents, prompts, tools }: Definition): Record<string, string[]> {
  const names = (entries: unknown) => Object.keys(fieldsOf(entries));
  return { agent: names(agents), prompt: names(prompts), tool: names(tools) };
}

type PanelFrameProps = { title: string; about?: string; icon?: ReactNode; children: ReactNode };

export function PanelFrame({ title, about, icon, children }: PanelFrameProps) {
  return (
    <Stack gap={14} p="md">
      <Group gap="sm" wrap="nowrap" align="flex-start">
        {icon}
        <div style={{ overflowWrap: "anywhere" }}>
          <Title order={2} fz="md" lh={1.25}>
            {title}
          </Title>
          {about && (
            <Text size="xs" c="dimmed" mt={2}>
              <Prose text={about} />
            </Text>
          )}
        </div>
      </Group>
      {children}
    </Stack>
  );
}
