/** The editor's side panel, which shows the form for the selected node or edge, or else for the workflow. */

import { notifications } from "@mantine/notifications";
import { IconBoxMultiple } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";

import { INLINE_SECTIONS } from "@/api/definition";
import { Fold, ProblemLines } from "@/forms/layout";
import { SchemaForm } from "@/forms/SchemaForm";
import { fieldsOf, problemsIn, problemsOutside } from "@/forms/values";
import { Empty, Loaded } from "@/parts/Loaded";

import { addToGraph, freeId, removeFromGraph, renameNode, renameOutcome } from "../canvas/edits";
import classes from "../Editor.module.css";
import type { DocumentState } from "../state/document";
import { checkAllFinished, useDocument, useSession, workflowSchemaQuery } from "../state/session";
import { writeYaml } from "../yaml";
import { EdgePanel } from "./EdgePanel";
import { ExpressionField } from "./ExpressionField";
import { NodePanel } from "./NodePanel";
import { inlineNames, PanelFrame, type PanelProps, PlaceContext, placeOf, upstreamOf } from "./PanelFrame";

/**
 * Only a valid workflow can run. If the draft has errors, returns YAML with just the node and its upstream
 * nodes, so that the node can still be tried. Returns undefined if the whole draft will do.
 */
export function fragmentToTry(
  { definition, diagram, problems }: DocumentState,
  node: string,
): string | undefined {
  if (problems.every(({ severity }) => severity === "warning")) return undefined;
  const kept = new Set([node, ...upstreamOf(definition, node)]);
  const part = removeFromGraph(definition, {
    nodes: [...diagram.shapes.keys()].filter((id) => !kept.has(id)),
    edges: [],
  });
  if (part.nodes!.some(({ type }) => type === "output")) return writeYaml(part).text;
  const id = freeId("output", (each) => diagram.shapes.has(each));
  return writeYaml(addToGraph(part, [{ id, type: "output" }], [{ source: node, target: id }])).text;
}

const EDITED_ELSEWHERE = ["$schema", "format", "name", "mode", "orchestrator", "nodes", "edges", "viewport"];
const RUN_LIMITS = ["concurrency", "expires_after_seconds"];

/** The workflow's own fields, shown while nothing is selected. */
function WorkflowPanel({ workflow, definition, problems, onChange }: PanelProps) {
  const schemas = useQuery(workflowSchemaQuery);
  const mine = problemsOutside(
    problems.filter((problem) => !problem.node),
    ["nodes", "edges"],
  );
  return (
    <PlaceContext value={{ workflow, place: placeOf(definition, "") }}>
      <Loaded query={schemas}>
        {(root) => {
          const all = [...new Set([...Object.keys(root.properties!), ...Object.keys(definition)])];
          const others = [...EDITED_ELSEWHERE, ...INLINE_SECTIONS, ...RUN_LIMITS];
          const main = all.filter((name) => !others.includes(name));
          const problemsOf = (names: string[]) =>
            mine.filter((problem) => names.some((name) => problemsIn([problem], name).length));
          const form = (names: string[]) => (
            <SchemaForm
              key={workflow}
              size="xs"
              schema={root}
              hidden={all.filter((name) => !names.includes(name))}
              formKey={workflow}
              Expression={ExpressionField}
              names={inlineNames(definition)}
              problems={problemsOf(names)}
              value={definition}
              onChange={(next, typedAt) => onChange(next, typedAt && `workflow ${typedAt}`)}
            />
          );
          const entries = INLINE_SECTIONS.flatMap((kind) => Object.keys(fieldsOf(definition[kind])));
          return (
            <PanelFrame title="Workflow" about="Select a node or an edge to edit it.">
              <ProblemLines problems={problemsOutside(mine, [...main, ...INLINE_SECTIONS, ...RUN_LIMITS])} />
              {form(main)}
              <Fold
                title="Agents, prompts and tools"
                summary={entries.join(", ")}
                opens={entries.length > 0 || problemsOf(INLINE_SECTIONS).length > 0}
              >
                {form(INLINE_SECTIONS)}
              </Fold>
              <Fold title="Concurrency and expiry" opens={problemsOf(RUN_LIMITS).length > 0}>
                {form(RUN_LIMITS)}
              </Fold>
            </PanelFrame>
          );
        }}
      </Loaded>
    </PlaceContext>
  );
}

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
    if (!checkAllFinished(session, [node, ...upstreamOf(definition, node)]))
      throw new Error("A field is not finished. Finish its text or discard it, and then try again.");
    return session.draft.storeVersion(fragmentToTry(session.document.flush(), node));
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

  // Keyed by index, not id: a rename completes asynchronously, and a remount would interrupt typing.
  const subject = `${nodes.map((id) => definition.nodes!.findIndex((node) => node.id === id))} ${edges}`;
  return (
    <aside key={subject} className={classes.panel} aria-label="Side panel">
      <div inert={isBroken || session.isReadOnly} data-faded={isBroken || undefined}>
        {form()}
      </div>
    </aside>
  );
}
