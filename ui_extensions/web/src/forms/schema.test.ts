import { describe, expect, test } from "vitest";

import { choicesOf, entriesOf, fits, labelOf, resolve, type Schema, taggedUnion } from "./schema";

describe("resolving", () => {
  const ROOT: Schema = {
    $defs: { "a/b": { type: "string", description: "General." }, loop: { $ref: "#/$defs/loop" } },
  };

  test("a reference is followed, and keywords beside it win", () => {
    const resolved = resolve({ $ref: "#/$defs/a~1b", description: "Specific." }, ROOT);
    expect(resolved).toEqual({ type: "string", description: "Specific." });
  });

  test.each([{ anyOf: [{ type: "string" }, { type: "null" }] }, { type: ["string", "null"] }])(
    "%j is a nullable string",
    (schema) => expect(resolve(schema, ROOT)).toEqual({ type: "string", nullable: true }),
  );

  test.each([true, { $ref: "#/$defs/loop" }, { $ref: "#/$defs/missing" }, { $ref: "other.json" }])(
    "%j accepts anything",
    (schema) => expect(resolve(schema, ROOT)).toEqual({}),
  );
});

test("a tagged union has one variant for each value of its tag", () => {
  const schema = JSON.parse(`{
    "properties": {"kind": {}},
    "allOf": [{"if": {"properties": {"kind": {"const": "http"}}}, "then": {"required": ["url"]}}]
  }`);
  expect(taggedUnion(schema, {})).toEqual({
    tag: "kind",
    variants: new Map([["http", { required: ["url"] }]]),
  });
  expect(taggedUnion({ properties: { kind: {} } }, {})).toBeUndefined();
});

test("choices keep their types", () => {
  expect(choicesOf({ enum: ["a", 1, null] })!.map(({ value }) => value)).toEqual(["a", 1, null]);
  expect(choicesOf({ anyOf: [{ const: 1, title: "One" }] })).toEqual([{ value: 1, label: "One" }]);
  expect(choicesOf({ anyOf: [{ const: 1 }, { type: "string" }] })).toBeUndefined();
});

test("only an object without declared fields has user-named entries", () => {
  expect(entriesOf({ additionalProperties: { type: "string" } })).toEqual({ type: "string" });
  expect(entriesOf({ additionalProperties: true, properties: {} })).toBeUndefined();
});

test("a value of another type does not fit a control", () => {
  const fitting = [1, 2n ** 64n, null, "1", [1]].map((value) => fits({ type: "integer" }, value));
  expect(fitting).toEqual([true, true, true, false, false]);
});

test.each([
  ["retry_delay_seconds", "Retry delay (seconds)"],
  ["base_url", "Base URL"],
  ["seconds", "Seconds"],
  ["ca_certificate", "CA certificate"],
  ["sql", "SQL"],
  ["__proto__", "__proto__"],
])("%s is labelled %j", (name, label) => expect(labelOf(name)).toBe(label));
