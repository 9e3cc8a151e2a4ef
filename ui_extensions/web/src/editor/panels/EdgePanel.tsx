/** The side panel for an edge: when it is taken, and what data it carries. */

import { Checkbox, Input, SegmentedControl, Select, Text } from "@mantine/core";
import { use, useState } from "react";

import type { EdgeDefinition } from "@/api/definition";
import { ProblemLines } from "@/forms/layout";
import type { Schema } from "@/forms/schema";
import { SchemaForm } from "@/forms/SchemaForm";
import { type FieldProblem, type Fields, problemsIn, problemsOutside, withFields } from "@/forms/values";

import { edgeFormKey, graphFormKey } from "../state/session";
import { ExpressionField, Preview } from "./ExpressionField";
import { PanelFrame, type PanelProps, PlaceContext, placeOf } from "./PanelFrame";

type DataKind = "output" | "mapping" | "template";

const DATA_KINDS = [
  { value: "output", label: "The output" },
  { value: "mapping", label: "A mapping" },
  { value: "template", label: "A template" },
];
const MAPPING: Schema = {
  "x-expression": "mapping",
  description: 'Any JSON, in which a text may be a path or a template: `{"id": "$.output.id"}`',
};
const ABOUT_TEMPLATES = "Liquid. `{{ output }}` is the source's output.";

type EdgeDataProps = {
  edge: EdgeDefinition;
  formKey: string;
  problems: FieldProblem[];
  onChange: (next: EdgeDefinition, typedAt?: string) => void;
};

/** What an edge carries: its source's output, a mapping or a template. */
function EdgeData({ edge, formKey, problems, onChange }: EdgeDataProps) {
  const { data_mapping, data_mapping_template, template_format } = edge;
  const written = data_mapping != null ? "mapping" : data_mapping_template != null ? "template" : undefined;
  // Local state, because an empty mapping or template is not in the file, and switching back restores it.
  const [chosen, setChosen] = useState<DataKind>(written ?? "output");
  const [stashed, setStashed] = useState<Fields>({ template_format });
  if (written && written !== chosen) setChosen(written);
  const form = written ?? chosen;
  const isJson = (form === written ? template_format : stashed.template_format) === "json";
  const here = use(PlaceContext)!;

  const template = (text: unknown, json: boolean) => ({
    data_mapping_template: text,
    template_format: json && text != null ? "json" : undefined,
  });

  function choose(next: DataKind) {
    const own = written === "mapping" ? { data_mapping } : template(data_mapping_template, isJson);
    const kept: Fields = { ...stashed, ...(written && own) };
    const restored = {
      data_mapping: next === "mapping" ? kept.data_mapping : undefined,
      ...template(
        next === "template" ? kept.data_mapping_template : undefined,
        kept.template_format === "json",
      ),
    };
    setChosen(next);
    setStashed(kept);
    if (written || Object.values(restored).some((each) => each != null)) onChange(withFields(edge, restored));
  }

  function write(text: unknown, json: boolean, typedAt?: string) {
    setStashed({ ...stashed, data_mapping_template: undefined, template_format: json ? "json" : undefined });
    onChange(withFields(edge, template(text, json)), typedAt);
  }

  const shared = { size: "xs", Expression: ExpressionField } as const;
  return (
    <>
      <div>
        <Input.Label fz={13} mb={4} labelElement="div">
          Carries
        </Input.Label>
        <SegmentedControl
          fullWidth
          size="xs"
          aria-label="Carries"
          data={DATA_KINDS}
          value={form}
          onChange={(next) => choose(next as DataKind)}
        />
      </div>
      {form === "output" && (
        <div>
          <Text size="xs" c="dimmed" mb={4}>
            {edge.condition === "error"
              ? "The error, and the step's input."
              : "The source's output, as it is."}
          </Text>
          <Preview {...here} label="the output" kind="mapping" source="$.output" />
        </div>
      )}
      {form === "mapping" && (
        <SchemaForm
          {...shared}
          label="Mapping"
          schema={MAPPING}
          formKey={formKey}
          problems={problemsIn(problems, "data_mapping")}
          value={data_mapping}
          onChange={(next) => {
            setStashed({ ...stashed, data_mapping: undefined });
            onChange(withFields(edge, { data_mapping: next }), "mapping");
          }}
        />
      )}
      {form === "template" && (
        <>
          <SchemaForm
            {...shared}
            label="Template"
            schema={{ "x-expression": isJson ? "json_template" : "template", description: ABOUT_TEMPLATES }}
            problems={problemsIn(problems, "data_mapping_template")}
            value={data_mapping_template}
            onChange={(text) => write(text, isJson, "template")}
          />
          <Checkbox
            size="xs"
            radius="sm"
            label="Read the result as JSON"
            checked={isJson}
            onChange={(event) => write(data_mapping_template, event.target.checked)}
          />
        </>
      )}
    </>
  );
}

type EdgePanelProps = PanelProps & {
  edgeIndex: number;
  /** The outcomes of the edge's source. */
  outcomes?: string[];
};

export function EdgePanel({
  workflow,
  file,
  child,
  definition,
  edgeIndex,
  outcomes = [],
  problems,
  onChange,
}: EdgePanelProps) {
  const edges = definition.edges ?? [];
  const edge = edges[edgeIndex];
  if (!edge) return null;
  const mine = problemsIn(problemsIn(problems, "edges"), edgeIndex);
  const put = (next: EdgeDefinition, typedAt?: string) =>
    onChange(
      { ...definition, edges: edges.with(edgeIndex, next) },
      typedAt && `edge ${edgeIndex} ${typedAt}`,
    );

  const condition = String(edge.condition ?? "");
  const named = (outcome: string) =>
    outcome === "" ? "On success" : outcome === "error" ? "On error" : `On the outcome “${outcome}”`;
  // Values have a "=" prefix, because Select treats an empty value as no selection.
  const options = [...new Set(["", ...outcomes, condition, "error"])].map((outcome) => ({
    value: `=${outcome}`,
    label: named(outcome),
  }));
  const name = `${edge.source} → ${edge.target}`;

  return (
    <PanelFrame title="Edge" about={name}>
      <ProblemLines
        problems={problemsOutside(mine, ["condition", "data_mapping", "data_mapping_template"])}
      />
      <Select
        size="xs"
        label="Taken"
        styles={{ label: { fontSize: 13, marginBottom: 4 } }}
        data={options}
        value={`=${condition}`}
        allowDeselect={false}
        error={problemsIn(mine, "condition")[0]?.message}
        onChange={(chosen) => put(withFields(edge, { condition: chosen!.slice(1) || undefined }))}
      />
      <PlaceContext value={{ workflow, place: placeOf({ file, child, definition }, edge.target, edge) }}>
        <EdgeData
          key={`${edgeIndex} ${name}`}
          formKey={edgeFormKey(graphFormKey(workflow, child), edge)}
          edge={edge}
          problems={mine}
          onChange={put}
        />
      </PlaceContext>
    </PanelFrame>
  );
}
