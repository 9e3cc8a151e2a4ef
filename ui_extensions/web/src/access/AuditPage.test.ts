import { expect, test } from "vitest";

import { detailLines } from "./AuditPage";

test.each([
  ["policy", { models: ["a", "b"], hosts: [] }, ["Only models a, b", "No hosts"]],
  ["policy", { models: "of another shape" }, ['policy: {"models":"of another shape"}']],
  ["expires_at", "never", ["expires: never"]],
  ["is_person", false, ["is person: no"]],
  ["capabilities", [], ["capabilities: none"]],
  ["role", null, []],
])("the detail %s = %j reads %j", (name, value, lines) => expect(detailLines(name, value)).toEqual(lines));
