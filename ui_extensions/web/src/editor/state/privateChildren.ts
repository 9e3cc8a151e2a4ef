/**
 * A file's private children, which are the workflows under its `workflows`. The editor shows one graph at a
 * time, and these functions translate between that graph and the file. The child "" is the file's own graph.
 */

import type { Problem } from "@/api/client";
import type { Definition, NodeDefinition } from "@/api/definition";
import { fieldsOf, isObject, problemsIn, problemsOutside } from "@/forms/values";

export function childrenOf(file: Definition): Map<string, Definition> {
  const entries = Object.entries(fieldsOf(file.workflows));
  return new Map(entries.filter((entry): entry is [string, Definition] => isObject(entry[1])));
}

export function withChildren(file: Definition, children: Iterable<[string, Definition]>): Definition {
  return { ...file, workflows: { ...fieldsOf(file.workflows), ...Object.fromEntries(children) } };
}

/** A node's name in pins, trials and the server's findings. */
export const nodeLabel = (child: string, id: string) => (child ? `${child}.${id}` : id);

const RUN_WORKFLOW = /\brun_workflow\(\s*(?:name\s*=\s*)?["']([^"']+)["']/g;

/** The workflows that a node, a tool or a whole definition names. */
export function workflowsNamedIn(value: unknown): string[] {
  if (typeof value === "string") return [...value.matchAll(RUN_WORKFLOW)].map((call) => call[1]!);
  if (typeof value !== "object" || value === null) return [];
  const { workflow, workflows } = fieldsOf(value);
  const named = [workflow, workflows].flat().filter((name) => typeof name === "string");
  return [...named, ...Object.values(value).flatMap(workflowsNamedIn)];
}

/** The private children that `value` names, and those that they name in turn. */
export function childrenStartedBy(value: unknown, file: Definition): Map<string, Definition> {
  const [children, names] = [childrenOf(file), new Set(workflowsNamedIn(value))];
  for (const name of names) workflowsNamedIn(children.get(name)).forEach((each) => names.add(each));
  return new Map([...children].filter(([name]) => names.has(name)));
}

/** The private child that a problem is in, or "". */
export function childAt({ field }: Problem): string {
  return field?.match(/^workflows\.([^.[]+)/)?.[1] ?? "";
}

/** The problem as it would be if the private child that it is in were a file. */
export function asOwnProblem(problem: Problem, { nodes = [] }: Definition): Problem {
  const [inside] = problemsIn([problem], `workflows.${childAt(problem)}`);
  if (!inside) return problem;
  const own = { ...problem, message: problem.message.replace(/^In "[^"]*": /, ""), field: inside.field };
  const [, index, field] = own.field!.match(/^nodes\[(\d+)\]\.?(.*)/s) ?? [];
  if (index !== undefined) return { ...own, node: nodes[Number(index)]?.id, field };
  return problemsOutside([own], ["orchestrator"]).length ? own : { ...own, node: "orchestrator" };
}

/** The problems of one graph. Those of a private child also mark each node that starts it. */
export function problemsOfGraph(problems: Problem[], child: string, graph: Definition): Problem[] {
  const byChild = Map.groupBy(problems, childAt);
  const own = (byChild.get(child) ?? []).map((problem) => asOwnProblem(problem, graph));
  byChild.delete("");
  byChild.delete(child);
  if (byChild.size === 0) return own;
  const below = (node: NodeDefinition) =>
    [...new Set(workflowsNamedIn(node))]
      .flatMap((name) => byChild.get(name) ?? [])
      .map((problem) => ({ ...problem, node: node.id, field: null }));
  return [...own, ...graph.nodes!.flatMap(below)];
}
