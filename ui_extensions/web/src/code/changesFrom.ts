/** An inline diff for `Code`. It is a module of its own so that other pages do not load the diff library. */

import { unifiedMergeView } from "@codemirror/merge";
import { EditorView } from "@codemirror/view";

const tint = (color: string, percent: number) =>
  `color-mix(in srgb, var(--mantine-color-${color}-6) ${percent}%, transparent)`;
const sign = (content: string) => ({ content: `"${content}"`, position: "absolute", left: "4px" });

const THEME = EditorView.theme({
  ".cm-content .cm-line, .cm-content .cm-deletedLine": { position: "relative", paddingLeft: "18px" },
  "&.cm-merge-b .cm-changedLine": { background: tint("teal", 12) },
  "&.cm-merge-b .cm-changedLine::before": sign("+"),
  "&.cm-merge-b .cm-changedText": { background: tint("teal", 25) },
  ".cm-deletedChunk": { background: tint("red", 12), paddingLeft: 0 },
  ".cm-deletedLine::before": sign("−"),
  "&.cm-merge-b .cm-deletedChunk .cm-deletedText": { background: tint("red", 25) },
  ".cm-content .cm-collapsedLines": { background: "var(--page)", color: "var(--mantine-color-dimmed)" },
  ".cm-collapsedLines::before, .cm-collapsedLines::after": { display: "none" },
});

/** Returns extensions that mark where the editor's text differs from `original`. */
export function changesFrom(original: string) {
  const diffConfig = { scanLimit: 20_000, timeout: 1_000 };
  return [
    THEME,
    unifiedMergeView({ original, mergeControls: false, gutter: false, collapseUnchanged: {}, diffConfig }),
  ];
}
