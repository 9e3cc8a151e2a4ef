import { expect, test } from "vitest";

import { JSON_VALUE, NUMERAL, TEXT_OR_JSON, YAML_VALUE } from "./parsing";

test.each([
  ["hello", "hello"],
  ["42", 42],
  ['"42"', "42"],
  ["007", "007"],
  ["null", null],
  [" $.input ", "$.input"],
  ["{{ input }}", "{{ input }}"],
  ["{a: [1]}", { a: [1] }],
  ["", undefined],
])("text or JSON reads %j as %j", (text, value) => expect(TEXT_OR_JSON.read(text)).toEqual(value));

const VALUES = ["42", "true", "[a", '"a', "a\nb", "{{ a }}", 0.5, false, { "a: b": ["x,  y", { c: null }] }];

test.each(VALUES.map((value) => [value]))("%j is read back as written, in every notation", (value) => {
  for (const { read, write } of [TEXT_OR_JSON, JSON_VALUE, YAML_VALUE])
    expect(read(write(value))).toEqual(value);
});

test("an unquoted template inside JSON gets advice", () => {
  expect(() => JSON_VALUE.read("{a: {{ b }}}")).toThrow("in quotes");
});

test("infinity is refused, not turned into null", () => {
  expect(() => JSON_VALUE.read("[.inf]")).toThrow("JSON has no Infinity");
});

test("a number keeps every digit", () => {
  expect(["1.5", " ", "9007199254740993"].map(NUMERAL.read)).toEqual([1.5, undefined, 9007199254740993n]);
});

test.each(["12,50", "ten", "1e999"])("%j is not a number", (text) => {
  expect(() => NUMERAL.read(text)).toThrow("Type a number");
});
