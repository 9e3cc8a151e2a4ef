/** The input of a new run: a form generated from `input_schema`, or raw JSON. */

import { Group, SegmentedControl, Text } from "@mantine/core";
import { useRef, useState } from "react";

import { checkFinished } from "@/forms/context";
import { hasFields, resolve, type Schema } from "@/forms/schema";
import { SchemaForm } from "@/forms/SchemaForm";
import type { FieldProblem } from "@/forms/values";

const RAW: Schema = { "x-raw": true };

type Props = { schema: Schema; problems: FieldProblem[]; value: unknown; onChange: (value: unknown) => void };

export function RunInput({ schema, problems, value, onChange }: Props) {
  const resolved = resolve(schema, schema);
  const hasForm = hasFields(resolved);
  const [isRaw, setRaw] = useState(false);
  const fields = useRef<HTMLDivElement>(null);
  return (
    <div ref={fields}>
      {hasForm && (
        <Group justify="space-between" mb="xs">
          <Text size="xs" c="dimmed">
            {schema.description ?? (schema.examples?.length ? "Filled in from the workflow's example." : "")}
          </Text>
          <SegmentedControl
            size="xs"
            aria-label="How to give the input"
            data={["Form", "JSON"]}
            value={isRaw ? "JSON" : "Form"}
            onChange={(chosen) => checkFinished(fields.current) && setRaw(chosen === "JSON")}
          />
        </Group>
      )}
      <SchemaForm
        key={String(isRaw)}
        label="Input"
        schema={hasForm && !isRaw ? schema : RAW}
        problems={
          hasForm && !isRaw
            ? problems
            : problems.map(({ field, message }) => ({ message: field ? `${field}: ${message}` : message }))
        }
        value={value}
        onChange={onChange}
      />
    </div>
  );
}
