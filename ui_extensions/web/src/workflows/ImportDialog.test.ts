import { expect, test } from "vitest";

import { readText } from "./ImportDialog";

test("UTF-8 is read without its byte order mark", async () => {
  expect(await readText(new File(["\ufeffname: café"], "a.yaml"))).toBe("name: café");
});

test("another encoding is refused, not garbled", async () => {
  const latin1 = new File([new Uint8Array([0x63, 0xe9])], "a.yaml");
  await expect(readText(latin1)).rejects.toThrow("a.yaml is not UTF-8");
});
