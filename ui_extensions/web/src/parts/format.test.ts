import { expect, test } from "vitest";

import { dollars, duration } from "./format";

test.each([
  [null, "unknown"],
  [0, "$0.00"],
  [0.000123, "$0.00012"],
  [0.05, "$0.05"],
  [0.0999, "$0.10"],
  [1234.5, "$1,234.50"],
])("a cost of %s is %s", (cost, text) => expect(dollars(cost)).toBe(text));

test.each([
  [-5, "0 ms"],
  [999, "999 ms"],
  [999.6, "1.0 s"],
  [59_960, "1 min 0 s"],
  [3_599_600, "1 h 0 min"],
  [90_000_000, "1 d 1 h"],
])("%s ms is %s", (milliseconds, text) => expect(duration(milliseconds)).toBe(text));
