/** Shows a run's or step's input or output as text, JSON or markdown, with buttons to copy and open it. */

import { ActionIcon, Anchor, SegmentedControl, Tooltip } from "@mantine/core";
import { useTimeout } from "@mantine/hooks";
import { IconCheck, IconCopy, IconExternalLink } from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";
import { memo, useMemo, useState } from "react";

import { Code } from "@/code/Code";
import { count } from "@/parts/format";
import { Markdown } from "@/parts/Markdown";

import { FileLinks, Note, Section } from "./parts";
import type { Excerpt } from "./queries";
import classes from "./runs.module.css";

const MAX_FIELDS = 30;

/** The fields of a small JSON object with at least one string, or else null. Numbers keep their spelling. */
function fieldsWithText({ format, text, is_whole }: Excerpt): [string, unknown][] | null {
  if (format !== "json" || !is_whole || !text.startsWith("{")) return null;
  const exact = (_: string, value: unknown, read?: { source: string }) =>
    typeof value === "number" && read ? JSON.rawJSON(read.source) : value;
  const fields = Object.entries(JSON.parse(text, exact) as object);
  return fields.length <= MAX_FIELDS && fields.some(([, value]) => typeof value === "string") ? fields : null;
}

async function fetchText(url: string): Promise<Blob> {
  const reply = await fetch(url);
  if (!reply.ok) throw new Error(`The value could not be read: the server answered ${reply.status}.`);
  const json = await reply.text();
  return new Blob([json.startsWith('"') ? (JSON.parse(json) as string) : json], { type: "text/plain" });
}

/** Copies a whole value: text as it is, and all else as JSON. */
export function CopyValue({ what, url }: { what: string; url: string }) {
  const copy = useMutation({
    async mutationFn() {
      if (!isSecureContext)
        throw new Error("A browser copies only over HTTPS. Open the value, and copy it there.");
      // Pass a promise, because the click's permission to copy expires while a large value loads.
      await navigator.clipboard.write([new ClipboardItem({ "text/plain": fetchText(url) })]);
    },
    onSuccess: () => forget.start(),
  });
  const forget = useTimeout((): void => copy.reset(), 1_500);
  return (
    <Tooltip label={copy.isSuccess ? "Copied" : "Copy"}>
      <ActionIcon
        variant="subtle"
        color={copy.isSuccess ? "teal" : "gray"}
        size="sm"
        aria-label={`${copy.isSuccess ? "Copied" : "Copy"} ${what}`}
        onClick={() => copy.mutate()}
      >
        {copy.isSuccess ? <IconCheck size={15} /> : <IconCopy size={15} />}
      </ActionIcon>
    </Tooltip>
  );
}

export function OpenValue({ what, url }: { what: string; url: string }) {
  return (
    <Tooltip label="Open in a new tab">
      <ActionIcon
        component="a"
        href={url}
        target="_blank"
        variant="subtle"
        color="gray"
        size="sm"
        aria-label={`Open ${what}`}
      >
        <IconExternalLink size={15} />
      </ActionIcon>
    </Tooltip>
  );
}

/** Text as markdown, and an object as its fields with their text as markdown. */
const Formatted = memo(function Formatted({ value }: { value: Excerpt }) {
  const fields = fieldsWithText(value);
  return (
    <div className={classes.formatted}>
      {fields ? (
        <dl>
          {fields.map(([name, field]) => (
            <div key={name}>
              <dt>{name}</dt>
              <dd>
                {typeof field === "string" && field ? (
                  <Markdown>{field}</Markdown>
                ) : (
                  <pre className={classes.plain}>{JSON.stringify(field, null, 2)}</pre>
                )}
              </dd>
            </div>
          ))}
        </dl>
      ) : (
        <Markdown>{value.text}</Markdown>
      )}
    </div>
  );
});

type ValueSectionProps = { title: string; value: Excerpt; url: string; prefersMarkdown?: boolean };

export function ValueSection({ title, value, url, prefersMarkdown }: ValueSectionProps) {
  const source = value.format === "text" ? "Text" : "JSON";
  const [asMarkdown, setAsMarkdown] = useState(Boolean(prefersMarkdown && value.is_whole));
  const hasText = useMemo(() => value.format === "text" || fieldsWithText(value) !== null, [value]);
  const what = `the ${title.toLowerCase()}`;
  return (
    <Section
      title={title}
      actions={
        <>
          {hasText && (
            <SegmentedControl
              size="xs"
              aria-label={`Show ${what} as`}
              data={["Markdown", source]}
              value={asMarkdown ? "Markdown" : source}
              onChange={(chosen) => setAsMarkdown(chosen === "Markdown")}
              styles={{ root: { padding: 2 }, label: { paddingBlock: 1 } }}
            />
          )}
          <CopyValue what={what} url={url} />
          <OpenValue what={what} url={url} />
        </>
      }
    >
      {hasText && asMarkdown ? (
        <Formatted value={value} />
      ) : (
        <Code label={title} value={value.text} language={value.format} placeholder="Empty text" mah={360} />
      )}
      {!value.is_whole && (
        <Note size="xs">
          These are the first {count(value.text.length)} characters.{" "}
          <Anchor href={url} download={`${title.toLowerCase()}.json`} inherit>
            Download all of it
          </Anchor>
        </Note>
      )}
      <FileLinks files={value.files} />
    </Section>
  );
}
