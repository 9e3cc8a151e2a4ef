/** The field for a `code` node's or tool's Python. It marks faulty lines, and opens in a larger editor. */

import { autocompletion, closeBrackets, completeFromList, ifNotIn } from "@codemirror/autocomplete";
import { indentWithTab } from "@codemirror/commands";
import { python, pythonLanguage } from "@codemirror/lang-python";
import { indentUnit } from "@codemirror/language";
import { type Diagnostic, setDiagnostics } from "@codemirror/lint";
import { EditorView, keymap } from "@codemirror/view";
import { Anchor, type BoxProps, Grid, Modal, Text } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { useEffect, useState } from "react";

import { Code } from "@/code/Code";

import { type FieldProps, useForm } from "./context";
import { Labelled, ProblemLines } from "./layout";
import { TEXT } from "./parsing";
import { hasError } from "./values";

const CALLS = {
  call_tool: "(name, input)",
  prompt: "(message)",
  ask: "(question, outcomes)",
  sleep: "(seconds)",
  run_workflow: "(name, input)",
  read_file: '(file, "rows" | "text" | "bytes")',
  write_file: "(name, value)",
};

const completeCalls = completeFromList(Object.entries(CALLS).map(([label, detail]) => ({ label, detail })));

const EXTENSIONS = [
  python(),
  pythonLanguage.data.of({ autocomplete: ifNotIn(["String", "FormatString", "Comment"], completeCalls) }),
  autocompletion({ icons: false }),
  closeBrackets(),
  indentUnit.of("    "),
  keymap.of([indentWithTab]),
  // Escape closes the completions and lets Tab leave, so it must not also close a dialog around the editor.
  EditorView.contentAttributes.of({ "data-mantine-stop-propagation": "true" }),
];

/** How the server's messages place a fault. */
const LINE = /\bLine (\d+) of the code\b/;

function PythonEditor({ label, value, onChange, problems, path, size }: FieldProps & { size: BoxProps }) {
  const [view, setView] = useState<EditorView>();
  useEffect(() => {
    if (!view) return;
    const { doc } = view.state;
    const diagnostics = problems.flatMap(({ message }): Diagnostic[] => {
      const number = Number(LINE.exec(message)?.[1]);
      if (!(number <= doc.lines)) return [];
      const { from, to } = doc.line(number);
      return [{ from, to, message, severity: "error" }];
    });
    view.dispatch(setDiagnostics(view.state, diagnostics));
  }, [view, problems]);

  return (
    <Code
      label={label}
      value={TEXT.write(value)}
      onChange={(text) => onChange(text || undefined, path)}
      placeholder="def main(input):"
      invalid={hasError(problems)}
      extensions={EXTENSIONS}
      onView={setView}
      numbered
      wrapped={false}
      {...size}
    />
  );
}

export function PythonField(props: FieldProps) {
  const { trial } = useForm();
  const [isExpanded, { open, close }] = useDisclosure();
  const expand = (
    <Anchor component="button" type="button" size="xs" onClick={open}>
      {trial ? "Expand and try" : "Expand"}
    </Anchor>
  );
  return (
    <>
      <Labelled {...props} aside={expand}>
        {() => <PythonEditor {...props} size={{ mih: 140, mah: 420 }} />}
      </Labelled>
      <Modal opened={isExpanded} onClose={close} title={props.label} size={1280}>
        <Grid>
          <Grid.Col span={{ base: 12, sm: trial ? 8 : 12 }}>
            <PythonEditor {...props} size={{ h: "65vh" }} />
            <ProblemLines problems={props.problems} />
            <Text size="xs" c="dimmed" mt={6}>
              It can await {Object.keys(CALLS).join(", ")}. To leave the editor, press Escape and then Tab.
            </Text>
          </Grid.Col>
          {trial && <Grid.Col span={{ base: 12, sm: 4 }}>{trial}</Grid.Col>}
        </Grid>
      </Modal>
    </>
  );
}
