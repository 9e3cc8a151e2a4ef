import { describe, expect, test } from "vitest";
import { parse } from "yaml";

import type { Definition } from "@/api/definition";

import { keepFormatting, parseYaml, writeYaml } from "./yaml";

const SOURCE = `# Pays an invoice.
name: pay
variables:
  rate: 1.0 # stays a float
  account: 12345678901234567890
  mask: 0x1F
  quoted: 'single'

nodes:
  # Where it starts.
  - {id: start, type: trigger}
  # Asks the model.
  - id: ask
    type: prompt # one call
    message: |
      Line one
      Line two
  - {id: done, type: output}

edges:
  - {source: start, target: ask}
  - {source: ask, target: done} # the happy path
`;

function edit(text: string, change: (data: Definition) => Definition): string {
  const parsed = parseYaml(text);
  return writeYaml(change(parsed.data), parsed).text;
}

const setInNode = (index: number, fields: object) => (data: Definition) => {
  const node = data.nodes![index]!;
  return { ...data, nodes: data.nodes!.with(index, keepFormatting({ ...node, ...fields }, node)) };
};

describe("parsing", () => {
  test("long integers keep every digit", () => {
    expect(parseYaml(SOURCE).data.variables).toMatchObject({ account: 12345678901234567890n, mask: 31 });
  });

  test("keys are strings as spelt, and yes and no are not booleans", () => {
    expect(parseYaml("1.0: yes\nnull: no\n").data).toEqual({ "1.0": "yes", null: "no" });
  });

  test("a field beside a merge wins over it", () => {
    expect(parseYaml("a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}\n").data.b).toEqual({ x: 1, y: 3 });
  });

  test.each(["", "- a list", "a: [", "a: 1\na: 2", "a: *missing", "nodes: [{id: a}]", "edges: [null]"])(
    "%j cannot be drawn",
    (text) => expect(() => parseYaml(text)).toThrow(Error),
  );
});

describe("editing", () => {
  test("no change rewrites nothing", () => {
    expect(edit(SOURCE, (data) => ({ ...data }))).toBe(SOURCE);
  });

  test("a changed field keeps its comment, and nothing else changes", () => {
    expect(edit(SOURCE, setInNode(1, { type: "agent" }))).toBe(SOURCE.replace("type: prompt", "type: agent"));
  });

  test("a renamed node keeps its comments", () => {
    expect(edit(SOURCE, setInNode(1, { id: "query" }))).toBe(SOURCE.replace("id: ask", "id: query"));
  });

  test("a deleted node takes its own comment with it", () => {
    const text = edit(SOURCE, (data) => ({ ...data, nodes: data.nodes!.slice(1) }));
    expect(text).toBe(SOURCE.replace("  # Where it starts.\n  - {id: start, type: trigger}\n", ""));
  });

  test("changing an anchored value leaves its aliases as they were", () => {
    const text = edit("a: &a {x: 1}\nb: *a\n", (data) => ({ ...data, a: { x: 2 } }));
    expect(parse(text)).toEqual({ a: { x: 2 }, b: { x: 1 } });
  });

  test("a removed field does not come back through a merge", () => {
    const text = edit("a: &a {x: 1, y: 2}\nb: {<<: *a}\n", (data) => ({ ...data, b: { y: 2 } }));
    expect(parseYaml(text).data).toEqual({ a: { x: 1, y: 2 }, b: { y: 2 } });
  });

  test("a JSON file becomes block YAML", () => {
    const text = edit('{"name": "a", "variables": {"x": 1}}', (data) => ({ ...data, name: "b" }));
    expect(text).toBe("name: b\nvariables:\n  x: 1\n");
  });
});

const AWKWARD = [
  ["", " ", "yes", "No", "null", "~", "1", "1.0", "1e3", "0x1F", "2026-01-01", "12:30", "<<", "---"],
  ["a: b", "a #b", "- a", "{{ x }}", "*a", "&a", "!a", "'", '"', "\\", "$.input", "__proto__"],
  ["a\nb", "a\nb\n", "a\nb\n\n", " a\nb", "a \nb", "a\n b", "a\n\n\nb", "a\r\nb", "a\tb", "a\n---\nb"],
  ["\u0000", "\u0085", "\u2028", "\ufeff", "é 日本 😀", "word ".repeat(60).trim()],
].flat();

test.each(AWKWARD)("%j is read back as written, as a key, a value and an item", (text) => {
  const variables = { [text]: text, list: [text, { nested: text }] };
  expect(parseYaml(edit(SOURCE, (data) => ({ ...data, variables }))).data.variables).toEqual(variables);
  expect(parseYaml(edit(SOURCE, setInNode(0, { label: text }))).data.nodes![0]!.label).toBe(text);
  expect(parseYaml(edit(SOURCE, setInNode(1, { type: text }))).data.nodes![1]!.type).toBe(text);
});

test.each([0, -1, 0.5, 1e-7, 1e21, 2n ** 64n, true, null])("%s is read back as written", (value) => {
  expect(parseYaml(writeYaml({ value }).text).data.value).toBe(value);
});
