/** Fetching a workflow as a file, and the menu items that download it. */

import { Menu } from "@mantine/core";
import { IconDownload } from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";

import { api, body } from "@/api/client";
import { download } from "@/parts/download";

type Which = { format?: "yaml" | "json"; version?: number; draft?: boolean };

/** A workflow as text. The server writes it, since JavaScript would round long integers and turn 1.0 into 1. */
export function workflowFile(name: string, query: Which): Promise<string> {
  return body(api.GET("/api/workflows/{name}/file", { params: { path: { name }, query }, parseAs: "text" }));
}

/** A menu's items that export the draft, a version, or else the current version. */
export function ExportItems({ name, draft, version }: { name: string; draft?: boolean; version?: number }) {
  const exporting = useMutation({
    mutationFn: async (format: "yaml" | "json") =>
      download(`${name}.${format}`, await workflowFile(name, { format, draft, version })),
  });
  return (["yaml", "json"] as const).map((format) => (
    <Menu.Item key={format} leftSection={<IconDownload size={16} />} onClick={() => exporting.mutate(format)}>
      Export {draft && "the draft "}as {format.toUpperCase()}
    </Menu.Item>
  ));
}
