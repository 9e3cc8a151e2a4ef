import { expect, test } from "vitest";

import { smallestChange } from "./Code";

test.each([
  ["same", "same", null],
  ["a: 1\nb: 2", "a: 30\nb: 2", { from: 3, to: 4, insert: "30" }],
  ["aa", "aaa", { from: 2, to: 2, insert: "a" }],
  ["abab", "ab", { from: 2, to: 4, insert: "" }],
  ["", "new", { from: 0, to: 0, insert: "new" }],
])("from %j to %j", (old, wanted, change) => expect(smallestChange(old, wanted)).toEqual(change));
