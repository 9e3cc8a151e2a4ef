import { expect, test } from "vitest";

import { ApiError } from "@/api/client";

import { inputProblems } from "./RunDialog";

const problems = (...violations: string[]) =>
  inputProblems(
    new ApiError(422, "invalid_input", `The input does not fit the input_schema: ${violations.join("; ")}.`),
  );

test("each violation goes to its field", () => {
  expect(problems("$: 'name' is a required property", "$.lines[0].price: -1 is less than 0")).toEqual([
    { field: "name", message: "This is required." },
    { field: "lines[0].price", message: "-1 is less than 0." },
  ]);
});

test("a field's name may hold spaces, quotes and colons", () => {
  expect(
    problems("$['first name']: 1 is too low", String.raw`$['it\'s: x'].a: 2 is too low`, "$.b: 3 is too low"),
  ).toEqual([
    { field: "first name", message: "1 is too low." },
    { field: "it's: x.a", message: "2 is too low." },
    { field: "b", message: "3 is too low." },
  ]);
});

test("other errors belong to no field", () => {
  expect(inputProblems(new ApiError(422, "invalid_input", "The input is too large."))).toEqual([]);
  expect(inputProblems(new ApiError(403, "forbidden", "No: $.a: b."))).toEqual([]);
});
