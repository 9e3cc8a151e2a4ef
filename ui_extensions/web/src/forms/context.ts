import { type ComponentType, createContext, use } from "react";
import { createStore } from "zustand";
import { createJSONStorage, persist } from "zustand/middleware";

import type { Resolved, Schema } from "./schema";
import type { FieldProblem } from "./values";

export type FieldProps = {
  schema: Resolved;
  value: unknown;
  /** Undefined takes the field out. `typedAt` is the path of a field in which the user is typing. */
  onChange: (value: unknown, typedAt?: string) => void;
  problems: FieldProblem[];
  label: string;
  path: string;
  /** The names that an expression sees here, beyond the usual ones. */
  sees: string[];
  required?: boolean;
  /** Its holder shows the label. */
  bare?: boolean;
};

export type FormOptions = {
  /** Text that cannot be read yet is kept under this name, and is there again when the form reopens. */
  keptAs?: string;
  /** Names to offer beside the organisation's, by what they name. */
  names?: Record<string, string[]>;
  /** Stands in for the plain editor of mappings, templates and conditions. */
  Expression?: ComponentType<FieldProps>;
  /** A text that the user has emptied is `""`, where otherwise its field is taken out. */
  keepsEmptyText?: boolean;
  size?: "xs" | "sm" | "md";
};

/** Fields hold fields, so they get `Field` from here and not by an import, which would be a cycle. */
export const FormContext = createContext<FormOptions & { root: Schema; Field: ComponentType<FieldProps> }>({
  root: {},
  Field: () => null,
});

export function useForm() {
  return use(FormContext);
}

/** Typed text that cannot be read yet. A form's value does not hold it, so nothing may be sent while it is there. */

export type Unfinished = {
  /** The `keptAs` of its form. */
  form: string;
  path: string;
  label: string;
  text: string;
  fault: string;
  /** What the field held when the text was typed. Another value replaces the text. */
  value?: unknown;
};

type Place = Pick<Unfinished, "form" | "path">;

/** The texts of forms that have a `keptAs`. They outlast the form, and a reload of the tab. */
export const unfinishedTexts = createStore(
  persist(() => ({ texts: [] as Unfinished[] }), {
    name: "unfinished texts",
    storage: createJSONStorage(() => sessionStorage),
  }),
);

export const isAt = (place: Place) => (each: Place) => each.form === place.form && each.path === place.path;

export function keepText(text: Unfinished) {
  unfinishedTexts.setState(({ texts }) => ({ texts: [...texts.filter((each) => !isAt(text)(each)), text] }));
}

export function discardText(place: Place) {
  const { texts } = unfinishedTexts.getState();
  if (texts.some(isAt(place)))
    unfinishedTexts.setState({ texts: texts.filter((each) => !isAt(place)(each)) });
}

/** Whether every field in the element can be read. If not, the browser points to the first that cannot. */
export function checkFinished(element: Element | null, inputs = "input"): boolean {
  const all = [...(element?.querySelectorAll<HTMLInputElement>(inputs) ?? [])];
  return all.every((input) => !input.validity.customError || input.reportValidity());
}
