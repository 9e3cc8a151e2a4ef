/**
 * What the inbox and the run page share about a decision: its query, its form's schema and values, its
 * deadline, and the guard against stray taps.
 */

import { Text } from "@mantine/core";
import { queryOptions } from "@tanstack/react-query";
import { create } from "zustand";

import { api, body, type Schemas } from "@/api/client";
import { labelOf, typeOf } from "@/forms/schema";
import { isEqual, isFile } from "@/forms/values";

export type Decision = Schemas["DecisionDocument"];
type Values = Decision["values"];
type Answer = Decision["answers"][number];
export type Draft = {
  /** The revision of the decision's values that the user has seen. */
  revision: number;
  /** Only the fields that the user edited. */
  fields: Values;
  comment: string;
};

export const REFRESH_MS = 5_000;

export function decisionQuery(id: string) {
  return queryOptions({
    queryKey: ["decisions", "one", id],
    queryFn: () => body(api.GET("/api/decisions/{id}", { params: { path: { id } } })),
    refetchInterval: ({ state }) => state.data?.status === "open" && REFRESH_MS,
  });
}

function schemaOf(value: unknown) {
  if (isFile(value)) return { format: "file" };
  return typeof value === "object" ? {} : { type: typeOf(value) };
}

/**
 * The decision's form, with its limits in words, and a field added for each value that it does not describe.
 * Null if it has neither fields nor values.
 */
export function formOf({ fields, values, limits }: Decision) {
  const described = { ...(fields?.properties as Record<string, { description?: string }> | undefined) };
  for (const [name, words] of Object.entries(limits)) {
    const field = described[name];
    described[name] = { ...field, description: `${field?.description ?? ""} ${words}.`.trim() };
  }
  const others = Object.entries(values)
    .filter(([name]) => !Object.hasOwn(described, name))
    .map(([name, value]) => [name, schemaOf(value)]);
  if (!fields && others.length === 0) return null;
  return { type: "object", ...fields, properties: { ...described, ...Object.fromEntries(others) } };
}

/** The fields that no answer may change, each with its title. */
export function readOnlyFields({ fields }: Decision): { name: string; title: string }[] {
  const schemas = (fields?.properties ?? {}) as Record<string, { readOnly?: boolean; title?: string }>;
  return Object.entries(schemas)
    .filter(([, schema]) => schema.readOnly)
    .map(([name, { title }]) => ({ name, title: title ?? labelOf(name) }));
}

export function shownValue(value: unknown): string {
  if (isFile(value)) return value.name;
  return typeof value === "string" && value ? value : JSON.stringify(value);
}

/** This person's answer, if it still counts. */
export function ownAnswer({ answers }: Decision, name: string): Answer | undefined {
  return answers.find(({ by, superseded }) => by.kind !== "agent" && by.name === name && !superseded);
}

/** Whether a recorded answer contains everything in the draft, and has the outcome that was sent, if any. */
export function isAnswerOf(answer: Answer, { fields, comment }: Draft, outcome = answer.outcome): boolean {
  // The server may leave an emptied field out.
  const isIn = ([name, value]: [string, unknown]) =>
    isEqual(value, answer.fields?.[name]) || String(value ?? "").trim() === "";
  return (
    outcome === answer.outcome &&
    ["", answer.comment].includes(comment.trim()) &&
    Object.entries(fields).every(isIn)
  );
}

/** The fields that differ from `given`. The server fills in the rest, so a cleared field is sent as empty. */
export function changedFields(given: Values, edited: Values): Values {
  const emptied = Object.entries(given)
    .filter(([name]) => !Object.hasOwn(edited, name) || edited[name] === undefined)
    .map(([name, value]) => [name, typeof value === "string" ? "" : Array.isArray(value) ? [] : null]);
  const all: [string, unknown][] = Object.entries({ ...edited, ...Object.fromEntries(emptied) });
  return Object.fromEntries(
    all.filter(([name, value]) => !Object.hasOwn(given, name) || !isEqual(value, given[name])),
  );
}

/**
 * When a card disappears or changes height, another slides under the pointer, and the second half of a double
 * tap would answer it. So outcome buttons ignore clicks for this long after a layout shift.
 */

const CLICK_GUARD_MS = 1_000;

export const useClickGuard = create(() => false);

let timer: number | undefined;

export function noteLayoutShift() {
  useClickGuard.setState(true);
  clearTimeout(timer);
  timer = setTimeout(() => useClickGuard.setState(false), CLICK_GUARD_MS);
}

/** What the deadline will do, or what it did. */
export function Deadline({ decision }: { decision: Decision }) {
  const { status, on_deadline, fails_at_deadline, revision, call, deadline_at } = decision;
  const hasEffect = call ? deadline_at !== null : on_deadline !== null || fails_at_deadline;
  if ((status !== "open" && status !== "expired") || !hasEffect) return null;
  const way = on_deadline === "timeout" ? "without an answer" : `with "${on_deadline}"`;
  const values = revision > 0 ? ", and with the values as first asked" : "";
  const [before, after] = call
    ? ["the call is not made", "the call was not made"]
    : fails_at_deadline
      ? ["the step fails", "the step failed"]
      : [`the run goes on ${way}${values}`, `the run went on ${way}${values}`];
  return (
    <Text size="sm" fw={500}>
      {status === "open" ? `If this is not decided in time, ${before}.` : `The deadline passed, so ${after}.`}
    </Text>
  );
}
