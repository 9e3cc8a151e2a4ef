import { Anchor, Typography } from "@mantine/core";
import { memo } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import remarkGfm from "remark-gfm";

import { Code } from "@/code/Code";

import classes from "./Markdown.module.css";

const MOST_CHARACTERS = 50_000;
const MOST_LINES = 2_000;
const MOST_COLUMNS = 60;
const MOST_NESTING_CHARACTERS = 60;
const MOST_MARKS = 500;

const NESTING = /^(?:[ \t]*(?:>|[-*+][ \t]|\d{1,9}[.)][ \t]))+/gm;
const BETWEEN_BLOCKS = /\n(?:\r?\n| {0,3}[-*+] (?=\S))/;
const MARKS = /[*~[\]<]|www\.|:\/\/|(?<![\p{L}\d])_|_(?![\p{L}\d])/giu;

/**
 * Whether this is safe to parse as markdown. A few thousand ">" overflow the parser's stack, and its time
 * grows with the square of a block's marks or worse. One such email would shut everyone out of the inbox.
 */
function isTame(text: string): boolean {
  if (text.length > MOST_CHARACTERS) return false;
  const lines = text.split(/\r\n?|\n/);
  if (lines.length > MOST_LINES || lines.some((line) => line.split("|").length > MOST_COLUMNS)) return false;
  if (text.match(NESTING)?.some(({ length }) => length > MOST_NESTING_CHARACTERS)) return false;
  const marks = text.split(BETWEEN_BLOCKS).map((block) => block.match(MARKS)?.length ?? 0);
  return Math.hypot(...marks) <= MOST_MARKS;
}

const OUTSIDE = { target: "_blank", rel: "noopener noreferrer", inherit: true };

const COMPONENTS: Components = {
  a: ({ href, children }) =>
    href ? (
      <Anchor href={href} {...OUTSIDE}>
        {children}
      </Anchor>
    ) : (
      children
    ),
  // Loading it would tell its host whatever a model was talked into putting in the address.
  img: ({ src, alt }) => (
    <Anchor href={src || undefined} {...OUTSIDE}>
      [image: {alt || src}]
    </Anchor>
  ),
};

/** Text that may come from anyone. HTML in it shows as text, and it loads nothing. */
export const Markdown = memo(function Markdown({ children }: { children: string }) {
  if (!isTame(children)) return <Code label="Text" value={children} mah={360} />;
  return (
    <Typography fz="sm" className={classes.markdown}>
      <ReactMarkdown remarkPlugins={[remarkGfm]} components={COMPONENTS}>
        {children}
      </ReactMarkdown>
    </Typography>
  );
});
