/** The picker for a field with `format: file`, or a list of them. A file is uploaded as soon as it is chosen. */

import { Box, Button, CloseButton, FileButton, Group, Stack } from "@mantine/core";
import { IconUpload } from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";
import { useEffect, useEffectEvent, useRef } from "react";

import { api, body, type Schemas } from "@/api/client";
import { FileLinks } from "@/runs/parts";

import type { FieldProps } from "./context";
import { Labelled } from "./layout";
import { isFile } from "./values";

function upload(file: File) {
  return body(
    api.POST("/api/files", {
      params: { query: { name: file.name } },
      headers: { "Content-Type": file.type || "application/octet-stream" },
      body: "",
      bodySerializer: () => file,
    }),
  );
}

export function FileField(props: FieldProps) {
  const { schema, value, onChange, problems, label } = props;
  const isList = schema.type === "array";
  const files = [value].flat().filter(isFile);
  const put = (next: Schemas["File"][]) => onChange(isList && next.length ? next : next.at(-1));
  const reset = useRef<() => void>(null);
  const uploading = useMutation({
    mutationFn: (chosen: File[]) => Promise.all(chosen.map(upload)),
    meta: { showsError: true },
    // Or choosing the same file again, perhaps after correcting it, would do nothing.
    onSettled: () => reset.current?.(),
  });
  // Other fields may be edited during the upload, so use the `onChange` of its end and not of its start.
  const add = useEffectEvent((added: Schemas["File"][]) => put([...files, ...added]));
  useEffect(() => uploading.data && add(uploading.data), [uploading.data]);

  return (
    <Labelled
      {...props}
      problems={uploading.error ? [{ message: uploading.error.message }] : problems}
      fault={uploading.isPending ? "The file is still uploading." : undefined}
    >
      {({ id, size }) => (
        <Stack gap={6} align="flex-start">
          {files.map((file, index) => (
            <Group key={index} gap={4} wrap="nowrap" maw="100%">
              <Box miw={0}>
                <FileLinks files={[file]} />
              </Box>
              <CloseButton
                aria-label={`Remove ${file.name}`}
                onClick={() => put(files.toSpliced(index, 1))}
              />
            </Group>
          ))}
          <FileButton
            multiple={isList}
            resetRef={reset}
            inputProps={{ id }}
            onChange={(chosen) => chosen && uploading.mutate([chosen].flat())}
          >
            {(opening) => (
              <Button
                {...opening}
                variant="default"
                size={size}
                aria-description={label}
                loading={uploading.isPending}
                leftSection={<IconUpload size={16} aria-hidden />}
              >
                {isList ? "Add files" : files.length ? "Choose another file" : "Choose a file"}
              </Button>
            )}
          </FileButton>
        </Stack>
      )}
    </Labelled>
  );
}
