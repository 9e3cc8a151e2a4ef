/**
 * The field for a mapping, template or condition: highlighting, completion and a live preview. Completion and
 * preview use sample data from the last run, pinned outputs or the example input.
 */

import {
  autocompletion,
  type Completion,
  type CompletionContext,
  type CompletionResult,
} from "@codemirror/autocomplete";
import { Decoration, EditorView, MatchDecorator, ViewPlugin, type ViewUpdate } from "@codemirror/view";
import { useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData, useQuery, useQueryClient } from "@tanstack/react-query";
import { use, useMemo } from "react";

import { api, body, type Schemas } from "@/api/client";
import { parseJson } from "@/api/json";
import type { FieldProps } from "@/forms/context";
import { CodeField } from "@/forms/inputs";
import type { ExpressionKind } from "@/forms/schema";
import { hasError, isObject, own } from "@/forms/values";

import classes from "../Editor.module.css";
import { type Place, PlaceContext } from "./PanelFrame";

const BASES = { run: "the last run", pins: "pinned outputs", example: "the example input" };

type PreviewProps = Place & { label: string; kind: ExpressionKind; source: unknown };

export function Preview({ workflow, place, label, kind, source }: PreviewProps) {
  const [asked] = useDebouncedValue(JSON.stringify({ place, kind, source }), 250);
  const { data, error } = useQuery({
    queryKey: ["runs", "preview", workflow, asked],
    queryFn: ({ signal }) =>
      body(
        api.POST("/api/workflows/{name}/preview", {
          params: { path: { name: workflow } },
          body: parseJson(asked) as Schemas["PreviewRequest"],
          signal,
        }),
      ),
    placeholderData: keepPreviousData,
    gcTime: 10_000,
  });
  if (!data && !error) return null;
  const failure = error?.message ?? data?.error;
  const lacksData = data?.lacks_data;
  return (
    <section className={classes.preview} aria-label={`Preview of ${label}`}>
      <div className={classes.caption}>
        {lacksData
          ? "A preview shows here once a run has come this far."
          : data?.basis
            ? `Preview on ${BASES[data.basis]}`
            : "Preview"}
      </div>
      {!lacksData && (
        <div className={classes.previewed} data-failed={failure ? true : undefined}>
          {failure ?? (data?.text || "(empty text)")}
        </div>
      )}
    </section>
  );
}

const NAME = String.raw`[\p{L}\p{M}\p{N}_-]`;
const STEPS = String.raw`(?:\.${NAME}+|\[(?:-?\d+|\*|"[^"]*"|'[^']*')\])*`;
const PATH = new RegExp(String.raw`\$(${STEPS})\.(${NAME}*)$`, "u");
const LIQUID = new RegExp(String.raw`(?<![.\]'"]|${NAME})(?:(${NAME}+${STEPS})\.)?(${NAME}*)$`, "u");
const STEP = new RegExp(String.raw`"([^"]*)"|'([^']*)'|(${NAME}+|\*)`, "gu");
const PLAIN = new RegExp(String.raw`^(?!\d)${NAME}+$`, "u");
const LOOK_BACK = 500;

function valueAtPath(scope: unknown, path: string): unknown {
  const steps = [...path.matchAll(STEP)].map((step) => step[1] ?? step[2] ?? step[3]!);
  // A sample keeps only a list's first item, so any index resolves to that.
  return steps.reduce((at, step) => (Array.isArray(at) ? at[0] : own(at, step)), scope);
}

function describe(value: unknown): string {
  if (value === null) return "";
  return Array.isArray(value) ? "list" : isObject(value) ? "object" : JSON.stringify(value);
}

function option([key, value]: [string, unknown]): Completion {
  const shown = { label: key, detail: describe(value) };
  if (PLAIN.test(key)) return shown;
  const insert = `['${key.replace(/['\\]/g, "\\$&")}']`;
  return {
    ...shown,
    apply: (view, _completion, from, to) =>
      view.dispatch({
        changes: { from: from - 1, to, insert },
        selection: { anchor: from - 1 + insert.length },
      }),
  };
}

/** Completes the JSONPath or Liquid name before the cursor with the keys of the sample data. */
export async function complete(
  { state, pos }: CompletionContext,
  hasPaths: boolean,
  readScope: () => Promise<unknown>,
): Promise<CompletionResult | null> {
  const before = state.sliceDoc(Math.max(0, pos - LOOK_BACK), pos);
  const markup = /\{[{%](?:(?![}%]\})[^])*$/.exec(before)?.[0];
  const isFilter = markup !== undefined && /\|\s*\w*$/.test(markup);
  const match = markup === undefined ? hasPaths && PATH.exec(before) : !isFilter && LIQUID.exec(markup);
  if (!match) return null;
  const [, path = "", begun = ""] = match;
  // After a whole name and a space, what follows is a filter or the closing braces.
  if (markup && !path && !begun && !/(\{\{|\bif|\bin|:)\s*$/.test(markup)) return null;
  const parent = valueAtPath(await readScope(), path);
  if (!isObject(parent)) return null;
  return {
    from: pos - begun.length,
    options: Object.entries(parent).map(option),
    validFor: new RegExp(`^${NAME}*$`, "u"),
  };
}

const marks = new MatchDecorator({
  regexp: /\{\{.*?\}\}|\{%.*?%\}|\$(?:\.[\p{L}\p{M}\p{N}_*-]+|\[[^\]]*\])+/gu,
  decoration: Decoration.mark({ class: "cm-evaluated" }),
});

/** Highlights paths and Liquid tags, and styles the list of completions. */
const markup = [
  ViewPlugin.define(
    (view) => ({
      found: marks.createDeco(view),
      update(update: ViewUpdate) {
        this.found = marks.updateDeco(update, this.found);
      },
    }),
    { decorations: (plugin) => plugin.found },
  ),
  EditorView.theme({
    ".cm-evaluated, .cm-evaluated *": {
      color: "light-dark(var(--mantine-color-grape-9), var(--mantine-color-grape-3))",
    },
    ".cm-tooltip.cm-tooltip-autocomplete > ul": {
      fontFamily: "var(--mantine-font-family-monospace)",
      maxWidth: "320px",
      minWidth: "200px",
      padding: "4px",
    },
    ".cm-tooltip.cm-tooltip-autocomplete > ul > li": { padding: "4px 8px", borderRadius: "4px" },
    ".cm-tooltip.cm-tooltip-autocomplete > ul > li[aria-selected]": {
      background: "var(--mantine-primary-color-light)",
      color: "inherit",
    },
    ".cm-completionDetail": { color: "var(--mantine-color-dimmed)", fontStyle: "normal", marginLeft: "1em" },
  }),
];

export function ExpressionField(props: FieldProps) {
  const { schema, value, problems, label, path, sees } = props;
  const kind = schema["x-expression"]!;
  const queryClient = useQueryClient();
  const { workflow, place } = use(PlaceContext)!;
  const here: Place = { workflow, place: { ...place, sees } };
  // Memoise by value: each keystroke makes a new definition, and new extensions would close the completions.
  const where = JSON.stringify(here);
  const extensions = useMemo(() => {
    const { workflow: name, place: asked } = parseJson(where) as Place;
    const readScope = async () => {
      const sample = await queryClient.fetchQuery({
        queryKey: ["runs", "scope", where],
        queryFn: () =>
          body(api.POST("/api/workflows/{name}/scope", { params: { path: { name } }, body: asked })),
        staleTime: 10_000,
      });
      return sample.scope;
    };
    const hasPaths = kind === "mapping" || kind === "condition";
    const source = (context: Parameters<typeof complete>[0]) =>
      complete(context, hasPaths, readScope).catch(() => null);
    return [markup, autocompletion({ override: [source], icons: false })];
  }, [where, kind, queryClient]);

  const isEvaluated = kind === "condition" || /\{[{%]|"\$[.["]/.test(JSON.stringify(value) ?? "");
  // Expressions in these fields are evaluated against data that no step's sample has, so skip the preview.
  const hasData = !/^\.(starts_on|states|agents|prompts|tools|concurrency)\b/.test(path);
  return (
    <CodeField {...props} kind={kind} extensions={extensions}>
      {value != null && isEvaluated && hasData && !hasError(problems) && (
        <Preview {...here} label={label} kind={kind} source={value} />
      )}
    </CodeField>
  );
}
