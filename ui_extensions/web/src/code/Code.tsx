/** The text editor and viewer: CodeMirror as a controlled React component, in the app's theme. */

import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { json } from "@codemirror/lang-json";
import { yaml } from "@codemirror/lang-yaml";
import { bracketMatching, HighlightStyle, indentOnInput, syntaxHighlighting } from "@codemirror/language";
import { Annotation, Compartment, EditorState, type Extension, Transaction } from "@codemirror/state";
import { EditorView, keymap, lineNumbers, placeholder as placeholderText } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { Box, type BoxProps } from "@mantine/core";
import { useEffect, useEffectEvent, useLayoutEffect, useRef, useState } from "react";

import classes from "./Code.module.css";

const syntaxColor = (color: string) =>
  `light-dark(var(--mantine-color-${color}-9), var(--mantine-color-${color}-3))`;
const DIMMED = "var(--mantine-color-dimmed)";
const BODY = "var(--mantine-color-body)";
const LINE = "1px solid var(--line)";

/** CodeMirror in the app's colours. They are CSS variables, so it follows light and dark by itself. */
const theme = [
  EditorView.theme({
    "&": {
      fontSize: "12.5px",
      color: "var(--mantine-color-text)",
      height: "100%",
      maxHeight: "inherit",
      minHeight: "inherit",
    },
    "&.cm-focused": { outline: "none" },
    ".cm-scroller": {
      fontFamily: "var(--mantine-font-family-monospace)",
      fontVariantLigatures: "none",
      lineHeight: "1.55",
      flexGrow: 1,
    },
    ".cm-content": { caretColor: "var(--mantine-color-text)", padding: "6px 0" },
    ".cm-line": { padding: "0 10px" },
    ".cm-placeholder": { color: "var(--mantine-color-placeholder)" },
    ".cm-gutters": { background: BODY, color: "var(--mantine-color-placeholder)", border: "none" },
    ".cm-tooltip": {
      background: BODY,
      border: LINE,
      borderRadius: "6px",
      boxShadow: "var(--mantine-shadow-md)",
      zIndex: 1_000,
    },
    ".cm-panels": { background: BODY, color: "inherit", borderColor: "var(--line)" },
    ".cm-panels .cm-button, .cm-panels .cm-textfield": {
      background: "var(--mantine-color-default)",
      border: LINE,
      borderRadius: "4px",
      color: "inherit",
      fontSize: "12px",
    },
  }),
  syntaxHighlighting(
    HighlightStyle.define([
      { tag: [tags.propertyName, tags.variableName], color: syntaxColor("indigo") },
      { tag: tags.string, color: syntaxColor("teal") },
      { tag: [tags.number, tags.bool, tags.null], color: syntaxColor("orange") },
      { tag: [tags.keyword, tags.brace, tags.function(tags.variableName)], color: syntaxColor("grape") },
      { tag: [tags.comment, tags.separator], color: DIMMED },
    ]),
  ),
];

/**
 * The smallest single replacement that turns `old` into `wanted`. It keeps the cursor and scroll position.
 */
export function smallestChange(old: string, wanted: string) {
  if (old === wanted) return null;
  const shorter = Math.min(old.length, wanted.length);
  let from = 0;
  while (from < shorter && old[from] === wanted[from]) from++;
  let kept = 0;
  while (kept < shorter - from && old.at(-1 - kept) === wanted.at(-1 - kept)) kept++;
  return { from, to: old.length - kept, insert: wanted.slice(from, wanted.length - kept) };
}

const LANGUAGES = { json: json(), yaml: yaml(), text: [] };
const OWN_HISTORY = [history(), keymap.of(historyKeymap)];
const NONE: Extension = [];
const fromOutside = Annotation.define<true>();

type CodeProps = BoxProps & {
  /** The accessible name. */
  label: string;
  value: string;
  /** Omit it to make the text read-only. */
  onChange?: (value: string) => void;
  language?: keyof typeof LANGUAGES;
  placeholder?: string;
  numbered?: boolean;
  invalid?: boolean;
  /** Off where indentation matters more than seeing the ends of long lines. */
  wrapped?: boolean;
  /** Off where the page has an undo of its own. */
  undoable?: boolean;
  /** Memoise it: a new value reconfigures the editor. */
  extensions?: Extension;
  onView?: (view: EditorView) => void;
};

/** CodeMirror draws only the visible lines, so the text may be megabytes long. Size it with `h` or `mah`. */
export function Code(props: CodeProps) {
  const {
    label,
    value,
    onChange,
    language = "text",
    placeholder = "",
    numbered,
    invalid,
    wrapped = true,
    undoable = true,
    extensions = NONE,
    onView,
    ...box
  } = props;
  const parent = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const [settings] = useState(() => new Compartment());
  const isEditable = Boolean(onChange);
  const notifyChange = useEffectEvent((text: string) => onChange?.(text));
  const notifyView = useEffectEvent((editor: EditorView) => onView?.(editor));

  useLayoutEffect(() => {
    const changeListener = EditorView.updateListener.of(({ docChanged, transactions, state }) => {
      if (docChanged && !transactions.some((each) => each.annotation(fromOutside)))
        notifyChange(state.doc.toString());
    });
    const always = [theme, changeListener, bracketMatching(), indentOnInput(), keymap.of(defaultKeymap)];
    const editor = (view.current = new EditorView({
      parent: parent.current!,
      extensions: [settings.of([]), always],
    }));
    notifyView(editor);
    return () => editor.destroy();
  }, [settings]);

  useLayoutEffect(() => {
    const changes = smallestChange(view.current!.state.doc.toString(), value.replace(/\r\n?/g, "\n"));
    if (changes)
      view.current!.dispatch({
        changes,
        annotations: [fromOutside.of(true), Transaction.addToHistory.of(false)],
      });
  }, [value]);

  useEffect(() => {
    const chosen = [
      extensions,
      LANGUAGES[language],
      numbered ? lineNumbers() : [],
      wrapped ? EditorView.lineWrapping : [],
      undoable ? OWN_HISTORY : [],
      placeholder ? placeholderText(placeholder) : [],
      EditorState.readOnly.of(!isEditable),
      EditorView.contentAttributes.of({ "aria-label": label, "aria-invalid": String(Boolean(invalid)) }),
    ];
    view.current!.dispatch({ effects: settings.reconfigure(chosen) });
  }, [settings, extensions, language, numbered, wrapped, undoable, placeholder, isEditable, label, invalid]);

  return <Box ref={parent} className={classes.code} mod={{ invalid }} {...box} />;
}
