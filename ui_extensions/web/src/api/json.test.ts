import { expect, test } from "vitest";

import { parseJson, parseNumber } from "./json";

test("a long integer is read and written with every digit", () => {
  const text = '{"id":12345678901234567890,"debt":-9007199254740993,"text":"12345678901234567890"}';
  expect(parseJson(text)).toMatchObject({ id: 12345678901234567890n, debt: -9007199254740993n });
  expect(JSON.stringify(parseJson(text))).toBe(text);
});

test("every other number is an ordinary one", () => {
  expect(parseJson("[9007199254740991, 0.12345678901234568, 1e300]")).toEqual([
    9007199254740991, 0.12345678901234568, 1e300,
  ]);
  expect(parseNumber(" +12 ")).toBe(12);
});
