import { notifications } from "@mantine/notifications";
import { IconBoxMultiple } from "@tabler/icons-react";

import { Fold, ProblemLines } from "@/forms/layout";
import { SchemaForm } from "@/forms/SchemaForm";
import { fieldsOf, outside, within } from "@/forms/values";
import { Empty, Loaded } from "@/parts/Loaded";

import { added, freeId, renameNode, renameOutcome, without } from "../canvas/edits";
import classes from "../Editor.module.css";
import type { DocumentState } from "../state/document";
import { isAllRead, useDocument, useSession } from "../state/session";
import { write } from "../yaml";
import { EdgePanel } from "./EdgePanel";
import { ExpressionField } from "./ExpressionField";
import { NodePanel } from "./NodePanel";
import {
  inlineNames,
  PanelFrame,
  type PanelProps,
  PlaceContext,
  placeOf,
  upstreamOf,
  useWorkflowSchema,
} from "./PanelFrame";

/** Only a valid workflow can run. So of a draft with errors, a node is tried with just what leads to it. */
function fragmentToTry({ definition, picture, problems }: DocumentState, node: string): string | undefined {
  if (problems.every(({ severity }) => severity === "warning")) return undefined;
  const kept = new Set([node, ...upstreamOf(definition, node)]);
  const part = without(definition, {
    nodes: [...picture.shapes.keys()].filter((id) => !kept.has(id)),
    edges: [],
  });
  if (part.nodes!.some(({ type }) => type === "output")) return write(part).text;
  const id = freeId("output", (each) => picture.shapes.has(each));
  return write(added(part, [{ id, type: "output" }], [{ source: node, target: id }])).text;
}

const ELSEWHERE = ["$schema", "format", "name", "mode", "orchestrator", "nodes", "edges", "viewport"];
const ENTRIES = ["agents", "prompts", "tools"];
const RUNS = ["concurrency", "expires_after_seconds"];

/** The workflow's own fields, shown while nothing is selected. */
function WorkflowPanel({ workflow, definition, problems, onChange }: PanelProps) {
  const schemas = useWorkflowSchema();
  const mine = outside(
    problems.filter((problem) => !problem.node),
    ["nodes", "edges"],
  );
  return (
    <PlaceContext value={{ workflow, place: placeOf(definition, "") }}>
      <Loaded query={schemas}>
        {(root) => {
          const all = [...new Set([...Object.keys(root.properties!), ...Object.keys(definition)])];
          const others = [...ELSEWHERE, ...ENTRIES, ...RUNS];
          const main = all.filter((name) => !others.includes(name));
          const problemsOf = (names: string[]) =>
            mine.filter((problem) => names.some((name) => within([problem], name).length));
          const form = (names: string[]) => (
            <SchemaForm
              key={workflow}
              size="xs"
              schema={root}
              hidden={all.filter((name) => !names.includes(name))}
              keptAs={workflow}
              Expression={ExpressionField}
              names={inlineNames(definition)}
              problems={problemsOf(names)}
              value={definition}
              onChange={(next, typedAt) => onChange(next, typedAt && `workflow ${typedAt}`)}
            />
          );
          const entries = ENTRIES.flatMap((kind) => Object.keys(fieldsOf(definition[kind])));
          return (
            <PanelFrame title="Workflow" about="Select a node or an edge to edit it.">
              <ProblemLines problems={outside(mine, [...main, ...ENTRIES, ...RUNS])} />
              {form(main)}
              <Fold
                title="Agents, prompts and tools"
                summary={entries.join(", ")}
                opens={entries.length > 0 || problemsOf(ENTRIES).length > 0}
              >
                {form(ENTRIES)}
              </Fold>
              <Fold title="Concurrency and expiry" opens={problemsOf(RUNS).length > 0}>
                {form(RUNS)}
              </Fold>
            </PanelFrame>
          );
        }}
      </Loaded>
    </PlaceContext>
  );
}

/** The form of what is selected, or else of the workflow. */
export function SidePanel() {
  const session = useSession();
  const definition = useDocument((state) => state.definition);
  const problems = useDocument((state) => state.problems);
  const outcomes = useDocument((state) => state.outcomes);
  const isBroken = useDocument((state) => state.isBroken);
  const { nodes, edges } = useDocument((state) => state.selection);
  const shared = { workflow: session.name, definition, problems, onChange: session.document.change };

  function rename(id: string) {
    renameNode(session, nodes[0]!, id).catch(({ message }: Error) =>
      notifications.show({ color: "red", message }),
    );
  }

  async function storeToTry(node: string) {
    if (!isAllRead(session, [node, ...upstreamOf(definition, node)]))
      throw new Error("A field is not finished. Finish its text or discard it, and then try again.");
    return session.draft.storeVersion(fragmentToTry(session.document.settle(), node));
  }

  function form() {
    if (nodes.length === 1)
      return (
        <NodePanel
          {...shared}
          nodeId={nodes[0]!}
          onRename={rename}
          onRenameOutcome={(old, name, typedAt) =>
            void renameOutcome(session, { node: nodes[0]!, old, name, typedAt })
          }
          storeVersion={() => storeToTry(nodes[0]!)}
        />
      );
    if (nodes.length === 0 && edges.length === 0) return <WorkflowPanel {...shared} />;
    if (nodes.length === 0 && edges.length === 1) {
      const given = outcomes.get(definition.edges![edges[0]!]!.source) ?? [];
      return <EdgePanel {...shared} edgeIndex={edges[0]!} outcomes={[...given]} />;
    }
    return (
      <Empty
        Icon={IconBoxMultiple}
        title={nodes.length ? `${nodes.length} nodes selected` : `${edges.length} edges selected`}
      >
        {nodes.length ? "Move, copy or delete them together." : "Delete them together."} Select one to edit
        it.
      </Empty>
    );
  }

  // Not the id: a new one comes from the server when the user may be typing in the next field already.
  const subject = `${nodes.map((id) => definition.nodes!.findIndex((node) => node.id === id))} ${edges}`;
  return (
    <aside key={subject} className={classes.panel} aria-label="Side panel">
      <div inert={isBroken || session.isReadOnly} data-faded={isBroken || undefined}>
        {form()}
      </div>
    </aside>
  );
}
