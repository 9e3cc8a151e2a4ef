/** Converts between a field's value and the text that the user types for it. */

import { parseDocument, stringify } from "yaml";

import { parseJson, parseNumber } from "@/api/json";

/** `read` throws an error whose message can be shown to the user. */
export type Notation = { read: (text: string) => unknown; write: (value: unknown) => string };

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i;

function readYaml(text: string): unknown {
  if (!text.trim()) return undefined;
  const document = parseDocument(text, { stringKeys: true, intAsBigInt: true });
  const [problem] = [...document.errors, ...document.warnings];
  if (problem?.code === "NON_STRING_KEY") throw new Error("Put a text that starts with {{ in quotes.");
  if (problem) throw new Error(`${problem.message.split("\n")[0]!.replace(/:$/, "")}.`);
  const exact = (_key: string, value: unknown) => {
    if (typeof value === "number" && !Number.isFinite(value)) throw new Error(`JSON has no ${value}.`);
    return value;
  };
  return parseJson(JSON.stringify(document.toJS(), exact));
}

function writeJson(value: unknown): string {
  if (value === undefined) return "";
  const wide = JSON.stringify(value, null, 2);
  const narrow = wide.replace(/(?<=[[{])\n *|\n *(?=[\]}])/g, "").replace(/\n */g, " ");
  return narrow.length <= 40 ? narrow : wide;
}

/** Whether the text is meant as JSON. All else is a path, a template or plain text, and needs no quotes. */
export function isJson(text: string): boolean {
  const trimmed = text.trim();
  return /^(\[|"|\{(?![{%])|(true|false|null)$)/.test(trimmed) || NUMBER.test(trimmed);
}

export const JSON_VALUE: Notation = { read: readYaml, write: writeJson };

export const YAML_VALUE: Notation = {
  read: readYaml,
  write: (value) => (value == null ? "" : stringify(value, { aliasDuplicateObjects: false }).trimEnd()),
};

export const TEXT_OR_JSON: Notation = {
  read: (text) => (isJson(text) ? readYaml(text) : /^\s*\$[.[]/.test(text) ? text.trim() : text || undefined),
  write: (value) => (typeof value === "string" && !isJson(value) ? value : writeJson(value)),
};

export const TEXT: Notation = { read: (text) => text || undefined, write: (value) => String(value ?? "") };

export const NUMERAL: Notation = {
  read(text) {
    if (!text.trim()) return undefined;
    const number = parseNumber(text);
    if (typeof number === "number" && !Number.isFinite(number))
      throw new Error("Type a number, such as 12 or 0.5.");
    return number;
  },
  write: TEXT.write,
};
