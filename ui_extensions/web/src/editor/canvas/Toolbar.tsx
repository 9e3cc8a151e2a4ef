/** The canvas's toolbar, with the keyboard shortcuts and clipboard handlers for the same commands. */

import { ActionIcon, Divider, Modal, NativeSelect, Stack, Tooltip } from "@mantine/core";
import { useDisclosure, useWindowEvent } from "@mantine/hooks";
import {
  type Icon,
  IconArrowBackUp,
  IconArrowForwardUp,
  IconCopyPlus,
  IconPlugConnected,
  IconSitemap,
  IconTrash,
} from "@tabler/icons-react";
import { Panel } from "@xyflow/react";
import { type ReactNode, type SyntheticEvent, useState } from "react";

import { nodeTitle } from "@/graph/nodeTypes";
import type { Shape } from "@/graph/shapes";
import { FormButtons } from "@/parts/dialogs";

import classes from "../Editor.module.css";
import { useDocument, useLocked, useSession } from "../state/session";
import { copySelection } from "./clipboard";
import { freeExit, useCommands } from "./commands";
import { connectionError } from "./edits";

type ToolProps = {
  label: string;
  keys?: string;
  Icon: Icon;
  disabled?: boolean;
  pressed?: boolean;
  onClick: () => unknown;
};

export function Tool({ label, keys, Icon, disabled, pressed, onClick }: ToolProps) {
  return (
    <Tooltip label={keys ? `${label} (${keys})` : label}>
      <ActionIcon
        variant="subtle"
        color="gray"
        bg={disabled ? "transparent" : undefined}
        aria-label={label}
        aria-pressed={pressed}
        disabled={disabled}
        onClick={onClick}
      >
        <Icon size={17} stroke={1.7} aria-hidden />
      </ActionIcon>
    </Tooltip>
  );
}

const choice = ({ node }: Shape) => ({
  value: node.id,
  label: nodeTitle(node) === node.id ? node.id : `${nodeTitle(node)} (${node.id})`,
});

/** Adds an edge by keyboard alone. The selected nodes are its initial source and target. */
function ConnectForm({ onDone }: { onDone: () => void }) {
  const { document } = useSession();
  const commands = useCommands();
  const [{ definition, diagram, selection }] = useState(document.getState);
  const shapes = [...diagram.shapes.values()];
  const sources = shapes.filter(({ hasExit, rows }) => hasExit || rows.length > 0);
  const [chosen, setChosen] = useState<{ source?: string; condition?: string; target?: string }>({
    source: selection.nodes[0],
    target: selection.nodes[1],
  });

  const from = sources.find(({ node }) => node.id === chosen.source) ?? sources[0];
  const source = from?.node.id ?? "";
  const condition = chosen.condition ?? (from && freeExit(from, definition)) ?? "";
  const targets = shapes.filter(({ hasEntry, node }) => hasEntry && node.id !== source);
  const target = targets.find(({ node }) => node.id === chosen.target)?.node.id ?? "";
  const error = target && connectionError(definition.edges!, { source, target, condition });
  const conditions = [...new Set(["", ...(from?.rows ?? [])])];
  const always = from?.hasExit ? "success" : "any outcome";

  function submit(event: SyntheticEvent) {
    event.preventDefault();
    commands.connect({ source, target, condition });
    onDone();
  }

  return (
    <Stack component="form" gap="sm" onSubmit={submit}>
      <NativeSelect
        label="From"
        data={sources.map(choice)}
        value={source}
        onChange={(event) => setChosen({ target, source: event.target.value })}
      />
      <NativeSelect
        label="On"
        data={conditions.map((value) => ({ value, label: value || always }))}
        value={condition}
        onChange={(event) => setChosen({ ...chosen, condition: event.target.value })}
      />
      <NativeSelect
        label="To"
        data-autofocus
        data={[{ value: "", label: "Choose a node" }, ...targets.map(choice)]}
        value={target}
        error={error}
        onChange={(event) => setChosen({ ...chosen, target: event.target.value })}
      />
      <FormButtons verb="Connect" disabled={!from || !target || Boolean(error)} onCancel={onDone} />
    </Stack>
  );
}

const FIELDS = "input, textarea, select, [contenteditable]";
const WITHOUT_HISTORY = "[data-source], [type=checkbox], [type=radio], [readonly]";
const OVERLAYS = "[role=dialog], [role=menu]";

const isIn = ({ target }: Event, selector: string) =>
  target instanceof Element && target.closest(selector) !== null;
const isOnCanvas = (event: Event) => !isIn(event, `${FIELDS}, ${OVERLAYS}, aside`);

/**
 * The editor's shortcuts. Form fields keep their native keys, but the source pane shares the editor's undo.
 */
function useShortcuts(onConnect: () => void) {
  const { document, draft } = useSession();
  const commands = useCommands();

  useWindowEvent("keydown", (event) => {
    if (event.defaultPrevented || event.altKey || isIn(event, OVERLAYS)) return;
    const key = `${event.ctrlKey || event.metaKey ? "mod+" : ""}${event.shiftKey ? "shift+" : ""}${event.key?.toLowerCase()}`;
    const history = { "mod+z": document.undo, "mod+shift+z": document.redo, "mod+y": document.redo };
    const canvas = {
      delete: commands.remove,
      backspace: commands.remove,
      c: onConnect,
      escape: () => document.select({}),
      "mod+a": () => document.select({ nodes: [...document.getState().diagram.shapes.keys()] }),
    };
    const keys: Record<string, () => unknown> = {
      "mod+s": draft.save,
      ...((!isIn(event, FIELDS) || isIn(event, WITHOUT_HISTORY)) && history),
      ...(isOnCanvas(event) && canvas),
    };
    if (!keys[key]) return;
    event.preventDefault();
    keys[key]();
  });

  // A clipboard event goes to where the text cursor last was, which may be a field that has lost the focus.
  const isForCanvas = () => !window.document.activeElement?.closest(`${FIELDS}, ${OVERLAYS}, aside`);

  function copy(event: ClipboardEvent) {
    const state = document.flush();
    const hasText = getSelection()?.toString() && !window.document.activeElement?.closest(".react-flow");
    if (!isForCanvas() || state.selection.nodes.length === 0 || hasText) return;
    event.preventDefault();
    event.stopPropagation();
    event.clipboardData!.setData("text/plain", copySelection(state));
    if (event.type === "cut") commands.remove();
  }

  function paste(event: ClipboardEvent) {
    if (!isForCanvas()) return;
    event.preventDefault();
    event.stopPropagation();
    void commands.paste(event.clipboardData!.getData("text/plain"));
  }

  useWindowEvent("copy", copy, true);
  useWindowEvent("cut", copy, true);
  useWindowEvent("paste", paste, true);
}

export function Toolbar({ children }: { children: ReactNode }) {
  const { document } = useSession();
  const commands = useCommands();
  const canUndo = useDocument((state) => state.past.length > 0);
  const canRedo = useDocument((state) => state.future.length > 0);
  const isLocked = useLocked();
  const hasNodes = useDocument((state) => state.selection.nodes.length > 0) && !isLocked;
  const hasEdges = useDocument((state) => state.selection.edges.length > 0) && !isLocked;
  const [isConnecting, connecting] = useDisclosure();
  useShortcuts(() => isLocked || connecting.open());
  return (
    <Panel position="top-left" className={classes.toolbar}>
      {children}
      <Divider orientation="vertical" m={3} />
      <Tool label="Undo" keys="Ctrl+Z" Icon={IconArrowBackUp} disabled={!canUndo} onClick={document.undo} />
      <Tool
        label="Redo"
        keys="Ctrl+Shift+Z"
        Icon={IconArrowForwardUp}
        disabled={!canRedo}
        onClick={document.redo}
      />
      <Divider orientation="vertical" m={3} />
      <Tool
        label="Connect nodes"
        keys="C"
        Icon={IconPlugConnected}
        disabled={isLocked}
        onClick={connecting.open}
      />
      <Tool
        label="Duplicate"
        Icon={IconCopyPlus}
        disabled={!hasNodes}
        onClick={() => commands.paste(copySelection(document.flush()))}
      />
      <Tool
        label="Delete"
        keys="Del"
        Icon={IconTrash}
        disabled={!hasNodes && !hasEdges}
        onClick={commands.remove}
      />
      <Tool label="Auto layout" Icon={IconSitemap} disabled={isLocked} onClick={commands.layOut} />
      <Modal opened={isConnecting} onClose={connecting.close} title="Connect nodes" size="sm">
        <ConnectForm onDone={connecting.close} />
      </Modal>
    </Panel>
  );
}
