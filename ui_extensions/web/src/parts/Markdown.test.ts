import { expect, test } from "vitest";

import { isSafeToParse } from "./Markdown";

test("a long ordinary reply is parsed", () => {
  expect(isSafeToParse("- **Item** with a [link](https://example.com) and snake_case\n".repeat(300))).toBe(
    true,
  );
});

test.each([
  ["deep quotes", ">".repeat(3_000)],
  ["deep lists", "- ".repeat(1_000)],
  ["many marks in one block", "*a [".repeat(1_000)],
  ["a very wide table", "|a".repeat(500)],
  ["very many lines", "a\r".repeat(3_000)],
  ["a very long text", "a".repeat(50_001)],
])("%s would stall the parser", (_, text) => expect(isSafeToParse(text)).toBe(false));
