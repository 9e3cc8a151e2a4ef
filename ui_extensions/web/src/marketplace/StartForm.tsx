/** The dialog that runs a marketplace copy. It needs only the input schema, so a sealed copy works too. */

import { modals } from "@mantine/modals";
import { useState } from "react";
import { useNavigate } from "react-router";

import { addresses } from "@/api/addresses";
import { api, body } from "@/api/client";
import { RunInput } from "@/editor/trial/RunInput";
import { firstExample } from "@/forms/schema";
import { fieldsOf } from "@/forms/values";
import { DialogForm } from "@/parts/dialogs";

import type { Copy } from "./queries";

function StartForm({ copy: { name, input_schema } }: { copy: Copy }) {
  const navigate = useNavigate();
  const [input, setInput] = useState<unknown>(firstExample(input_schema) ?? {});
  const send = () =>
    body(
      api.POST("/api/workflows/{name}/runs", { params: { path: { name } }, body: { input, manual: true } }),
    );
  return (
    <DialogForm
      verb="Run"
      send={send}
      invalidates={["runs"]}
      onDone={(run) => "id" in run && navigate(addresses.run(run.id))}
    >
      <RunInput schema={fieldsOf(input_schema)} problems={[]} value={input} onChange={setInput} />
    </DialogForm>
  );
}

export function askToStart(copy: Copy): void {
  modals.open({ title: `Run ${copy.name}`, size: "lg", children: <StartForm copy={copy} /> });
}
