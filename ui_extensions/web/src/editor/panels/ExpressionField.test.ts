import { CompletionContext } from "@codemirror/autocomplete";
import { EditorState } from "@codemirror/state";
import { expect, test } from "vitest";

import { complete } from "./ExpressionField";

const SCOPE = { input: { name: "Ada", "first name": { short: "A" }, items: [{ price: 5 }] }, vars: {} };

async function offered(doc: string, hasPaths = true) {
  const context = new CompletionContext(EditorState.create({ doc }), doc.length, false);
  return (await complete(context, hasPaths, async () => SCOPE))?.options.map(({ label }) => label);
}

test.each([
  ["$.", ["input", "vars"]],
  ["$.input.na", ["name", "first name", "items"]],
  ["$.input.items[3].", ["price"]],
  ["$.input['first name'].", ["short"]],
  ["Dear {{ ", ["input", "vars"]],
  ["{% if input.items[0].p", ["price"]],
])("%j completes to %j", async (doc, labels) => expect(await offered(doc)).toEqual(labels));

test.each(["plain text", "$.missing.", "$.input.name.", "{{ input | up", "{{ input ", "{{ a }} input."])(
  "%j has no completions",
  async (doc) => expect(await offered(doc)).toBeUndefined(),
);

test("a path in a template is just text", async () => {
  expect(await offered("$.", false)).toBeUndefined();
});
