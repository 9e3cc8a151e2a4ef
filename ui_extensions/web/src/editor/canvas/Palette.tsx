/** The searchable list of installed node types, from which nodes are added by click or drag. */

import { Text, TextInput, Tooltip, UnstyledButton } from "@mantine/core";
import { IconSearch } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { type KeyboardEvent, useState } from "react";

import type { Schema } from "@/forms/schema";
import { KNOWN_TYPES, NodeIcon, nodeLook } from "@/graph/nodeTypes";
import { Loaded } from "@/parts/Loaded";

import classes from "../Editor.module.css";
import { useDocument, useLocked, workflowSchemaQuery } from "../state/session";
import { useCommands } from "./commands";

function typesIn(schema: Schema) {
  const rank = (type: string) =>
    KNOWN_TYPES.includes(type) ? KNOWN_TYPES.indexOf(type) : KNOWN_TYPES.length;
  return Object.entries(schema.$defs!)
    .filter(([name]) => name.startsWith("node_"))
    .map(([name, { description = "" }]) => {
      const type = name.slice("node_".length);
      return { type, ...nodeLook(type), description: description.split("\n\n")[0]!.replaceAll("`", "") };
    })
    .sort((one, other) => rank(one.type) - rank(other.type));
}

/** The types that match a search: exact titles first, then matches in the name, then in the description. */
export function searchTypes(types: ReturnType<typeof typesIn>, search: string) {
  const has = (text: string) => text.toLowerCase().includes(search.trim().toLowerCase());
  const isExact = ({ title }: { title: string }) => title.toLowerCase() === search.trim().toLowerCase();
  const named = types.filter(({ title, type }) => has(title) || has(type));
  return [
    ...new Set([...types.filter(isExact), ...named, ...types.filter(({ description }) => has(description))]),
  ];
}

/** The node types that are installed. */
export function useNodeTypes() {
  return useQuery({ ...workflowSchemaQuery, select: typesIn });
}

export const DRAGGED_TYPE = "application/x-dagwright-node-type";

export function Palette() {
  const commands = useCommands();
  const query = useNodeTypes();
  const isLocked = useLocked();
  const hasTrigger = useDocument((state) => state.definition.nodes!.some(({ type }) => type === "trigger"));
  const [search, setSearch] = useState("");

  const offered = query.data?.filter(({ type }) => type !== "trigger" || !hasTrigger) ?? [];
  const found = searchTypes(offered, search);

  function press({ key }: KeyboardEvent) {
    if (key !== "Enter" || !search.trim() || !found[0]) return;
    commands.add(found[0].type);
    setSearch("");
  }

  return (
    <section className={classes.palette} aria-label="Palette">
      <TextInput
        type="search"
        size="xs"
        m="xs"
        mb={0}
        aria-label="Search nodes"
        placeholder="Search nodes"
        leftSection={<IconSearch size={14} aria-hidden />}
        value={search}
        onChange={(event) => setSearch(event.target.value)}
        onKeyDown={press}
      />
      <div className={classes.types}>
        <Loaded query={query}>
          {() =>
            [...Map.groupBy(found, ({ family }) => (search.trim() ? "Enter adds the first" : family))].map(
              ([family, types]) => (
                <div key={family}>
                  <div className={classes.family}>{family}</div>
                  {types.map(({ type, title, description }) => (
                    <Tooltip
                      key={type}
                      label={description}
                      disabled={!description}
                      position="right"
                      multiline
                      maw={260}
                      openDelay={600}
                    >
                      <UnstyledButton
                        className={classes.type}
                        aria-label={`Add ${title}`}
                        disabled={isLocked}
                        draggable={!isLocked}
                        onDragStart={(event) => event.dataTransfer.setData(DRAGGED_TYPE, type)}
                        onClick={() => commands.add(type)}
                      >
                        <NodeIcon type={type} size={22} />
                        {title}
                      </UnstyledButton>
                    </Tooltip>
                  ))}
                </div>
              ),
            )
          }
        </Loaded>
        {query.data && found.length === 0 && (
          <Text size="xs" c="dimmed" p="xs">
            No node type matches.
          </Text>
        )}
      </div>
    </section>
  );
}
