import { expect, test } from "vitest";

import { own, problemsIn, problemsOutside, withFields } from "./values";

test("changed fields keep their order, and undefined removes one", () => {
  const changed = withFields({ a: 1, b: 2, c: 3 }, { a: null, b: undefined, d: 4 });
  expect(JSON.stringify(changed)).toBe('{"a":null,"c":3,"d":4}');
});

test("__proto__ and constructor are ordinary keys", () => {
  expect(own({}, "constructor")).toBeUndefined();
  expect(JSON.stringify(withFields({}, { ["__proto__"]: { a: 1 } }))).toBe('{"__proto__":{"a":1}}');
});

test("each problem goes to one field, not to those whose names begin alike", () => {
  const problems = ["cases[1].when", "cases[10]", "cases_left", null].map((field) => ({
    field,
    message: "",
  }));
  expect(problemsIn(problemsIn(problems, "cases"), 1)).toMatchObject([{ field: "when" }]);
  expect(problemsOutside(problems, ["cases"])).toMatchObject([{ field: "cases_left" }, { field: null }]);
});
