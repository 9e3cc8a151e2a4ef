import { expect, test } from "vitest";

import { changedFields, type Decision, formOf, isAnswerOf, ownAnswer } from "./decision";

type Answer = Decision["answers"][number];

test("only edited fields are sent", () => {
  const given = { amount: 5, to: { name: "Ada" } };
  expect(changedFields(given, { amount: 0, to: { name: "Ada" }, note: "x" })).toEqual({
    amount: 0,
    note: "x",
  });
});

test("a cleared field is sent as empty, or the server would keep its value", () => {
  const given = { note: "a", tags: ["a"], amount: 5 };
  expect(changedFields(given, { amount: undefined })).toEqual({ note: "", tags: [], amount: null });
});

test("a value that the form does not describe still gets a field, and limits are shown", () => {
  const fields = { properties: { a: { title: "A" } } };
  const decision = { fields, values: { a: 1, b: true }, limits: { a: "At most 1" } };
  expect(formOf(decision as unknown as Decision)!.properties).toEqual({
    a: { title: "A", description: "At most 1." },
    b: { type: "boolean" },
  });
  expect(formOf({ fields: null, values: {}, limits: {} } as Decision)).toBeNull();
});

test("an answer is the draft's only if it has the same outcome, comment and fields", () => {
  const answer = { outcome: "approve", comment: "Fine", fields: { amount: 5 } } as unknown as Answer;
  const draft = { revision: 0, comment: " Fine ", fields: { amount: 5, note: "" } };
  expect(isAnswerOf(answer, draft, "approve")).toBe(true);
  expect(isAnswerOf(answer, draft, "reject")).toBe(false);
  expect(isAnswerOf(answer, { ...draft, comment: "Other" })).toBe(false);
  expect(isAnswerOf(answer, { ...draft, fields: { amount: 50 } })).toBe(false);
});

test("neither a superseded answer nor a same-named agent's is the user's own", () => {
  const answers = [
    { by: { kind: "member", name: "ada" }, superseded: true },
    { by: { kind: "agent", name: "ada" }, superseded: false },
    { by: { kind: "member", name: "ada" }, superseded: false },
  ];
  expect(ownAnswer({ answers } as Decision, "ada")).toBe(answers[2]);
});
