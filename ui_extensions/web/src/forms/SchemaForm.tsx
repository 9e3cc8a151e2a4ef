import { IconArrowUp, IconChevronDown, IconChevronRight, IconTrash } from "@tabler/icons-react";
import { useState } from "react";

import { checkFinished, type FieldProps, FormContext, type FormOptions, useForm } from "./context";
import classes from "./form.module.css";
import {
  ChoiceField,
  CodeField,
  NameField,
  NamesField,
  NumberField,
  SecretField,
  TextField,
  TickField,
} from "./inputs";
import { Fold, Grouped, ProblemLines, RenameInput, RowButton } from "./layout";
import {
  blank,
  choicesOf,
  entriesOf,
  fits,
  hasFields,
  labelOf,
  resolve,
  type Resolved,
  type Schema,
  tagged,
  typeOf,
} from "./schema";
import { type FieldProblem, fieldsOf, isObject, outside, own, same, withFields, within } from "./values";

/** Each field of an object, also those that its schema does not know. `hidden` ones are only carried along. */
function ObjectFields({ hidden = [], ...props }: FieldProps & { hidden?: string[] }) {
  const { schema, value, onChange, problems, path, sees } = props;
  const { root, Field } = useForm();
  const required = Array.isArray(schema.required) ? schema.required : [];
  const declared = [...Object.keys(schema.properties ?? {}), ...required];
  // A field that the schema does not know must not vanish when it is emptied on the way to a new value.
  const [atFirst] = useState(() => Object.keys(fieldsOf(value)).filter((name) => !declared.includes(name)));
  const names = [...new Set([...declared, ...atFirst, ...Object.keys(fieldsOf(value))])];

  function schemaOf(name: string): Resolved {
    const given = own(schema.properties, name);
    const example = own(schema.examples?.[0], name);
    const guessed = typeof example === "string" && { type: typeOf(example) };
    // The title of what a field refers to is the name of a class.
    const title = own(given, "title") as string | undefined;
    return { ...resolve(given ?? (guessed || schema.additionalProperties), root), title };
  }

  const fields = names.filter((name) => !hidden.includes(name)).map((name) => ({ name, of: schemaOf(name) }));
  type Each = (typeof fields)[number];
  const common = fields.filter(({ of }) => of["x-common"]);
  const particular = fields.filter(({ of }) => !of["x-common"]);
  const rank = ({ name, of }: Each) =>
    required.includes(name) ? 0 : name === "message" ? 1 : of["x-expression"] || of["x-names"] ? 2 : 3;
  const changed = common.filter(({ name }) => own(value, name) !== undefined);

  const field = ({ name, of }: Each) => (
    <Field
      key={name}
      schema={of}
      label={of.title ?? labelOf(name)}
      path={`${path}.${name}`}
      sees={[...sees, ...(of["x-sees"] ?? [])]}
      required={required.includes(name)}
      problems={within(problems, name)}
      value={own(value, name)}
      onChange={(next, typedAt) => onChange(withFields(value, { [name]: next }), typedAt)}
    />
  );

  const shown = fields.map(({ name }) => name);
  return (
    <div className={classes.fields}>
      <ProblemLines problems={outside(problems, shown)} />
      {(common.length ? particular.toSorted((a, b) => rank(a) - rank(b)) : particular).map(field)}
      {common.length > 0 && (
        <Fold
          title="Retries and more"
          summary={changed.map(({ name }) => name.replaceAll("_", " ")).join(", ")}
          opens={common.some(({ name }) => within(problems, name).length)}
        >
          {common.map(field)}
        </Fold>
      )}
    </div>
  );
}

type TaggedFieldsProps = FieldProps & { tag: string; variants: Map<string, Resolved> };

/** A nested node, a tool or a trigger: first its type or kind, then the fields of that one. */
function TaggedFields({ tag, variants, ...props }: TaggedFieldsProps) {
  const { schema, value, onChange, problems, path } = props;
  const name = own(value, tag);
  const chosen = variants.get(String(name));
  const forbidden = ["propertyNames", "not", "enum"].reduce<unknown>(own, schema) as string[] | undefined;

  function choose(next: unknown) {
    const wanted = variants.get(String(next))?.properties;
    const left = Object.keys(chosen?.properties ?? {}).filter((field) => !own(wanted, field));
    const dropped = Object.fromEntries(left.map((field) => [field, undefined]));
    if (!same(next, name)) onChange(withFields(value, { ...dropped, [tag]: next }));
  }

  return (
    <div className={classes.fields}>
      <ChoiceField
        schema={{ description: chosen?.description?.split("\n\n")[0] }}
        label={labelOf(tag)}
        path={`${path}.${tag}`}
        sees={[]}
        required
        choices={[...variants.keys()].map((each) => ({ value: each, label: labelOf(each) }))}
        problems={chosen ? within(problems, tag) : problems}
        value={name}
        onChange={choose}
      />
      {chosen && (
        <ObjectFields
          {...props}
          key={String(name)}
          schema={chosen}
          problems={outside(problems, [tag])}
          hidden={[tag, ...(forbidden ?? []).filter((field) => own(value, field) === undefined)]}
        />
      )}
    </div>
  );
}

const DEEPEST_UNASKED = 6;

function ObjectField(props: FieldProps) {
  const { schema, value, onChange, problems, required, bare, path } = props;
  const choice = tagged(schema, useForm().root);
  const fields = choice ? <TaggedFields {...props} {...choice} /> : <ObjectFields {...props} />;
  if (bare) return fields;
  // A schema may require itself, without end.
  const isShown = value != null || (required && path.split(".").length <= DEEPEST_UNASKED);
  return (
    <Grouped
      {...props}
      problems={isShown ? [] : problems}
      onAdd={isShown ? undefined : () => onChange({})}
      onRemove={isShown && !required ? () => onChange(undefined) : undefined}
    >
      {isShown && <div className={classes.nested}>{fields}</div>}
    </Grouped>
  );
}

function ListField(props: FieldProps) {
  const { schema, value, onChange, problems, label, path, sees, required } = props;
  const { root, Field } = useForm();
  const each = resolve(schema.items, root);
  const items = (value ?? []) as unknown[];
  const put = (next: unknown[]) => onChange(next.length || required ? next : undefined);

  function row(item: unknown, index: number) {
    const name = `${label} ${index + 1}`;
    const field = (
      <Field
        bare
        required
        schema={each}
        label={name}
        path={`${path}[${index}]`}
        sees={sees}
        problems={within(problems, index)}
        value={item}
        onChange={(next, typedAt) =>
          onChange(items.with(index, next === undefined ? blank(each) : next), typedAt)
        }
      />
    );
    const remove = (
      <RowButton Icon={IconTrash} label={`Remove ${name}`} onClick={() => put(items.toSpliced(index, 1))} />
    );
    return hasFields(each) ? (
      <fieldset key={index} className={classes.card} aria-label={name}>
        <div className={classes.row}>
          <span className={classes.number}>{index + 1}</span>
          {index > 0 && (
            <RowButton
              Icon={IconArrowUp}
              label={`Move ${name} up`}
              onClick={() => put(items.toSpliced(index - 1, 2, item, items[index - 1]))}
            />
          )}
          {remove}
        </div>
        {field}
      </fieldset>
    ) : (
      <div key={index} className={classes.row}>
        {field}
        {remove}
      </div>
    );
  }

  return (
    <Grouped
      {...props}
      problems={outside(problems, [...items.keys()])}
      onAdd={() => put([...items, blank(each)])}
    >
      {items.map(row)}
    </Grouped>
  );
}

/** An object whose keys the user names, such as variables, agents or states. */
function EntriesField(props: FieldProps) {
  const { schema, value, onChange, problems, label, path, sees, required } = props;
  const { root, Field, size = "sm" } = useForm();
  const each = resolve(entriesOf(schema), root);
  const entries = Object.entries(fieldsOf(value));
  const names = entries.map(([name]) => name);
  const [open, setOpen] = useState(names.length === 1 ? names : []);
  const [added, setAdded] = useState<string>();
  const put = (next: [string, unknown][]) =>
    onChange(next.length || required ? Object.fromEntries(next) : undefined);
  const troubled = names.filter((name) => !open.includes(name) && within(problems, name).length);
  if (troubled.length) setOpen([...open, ...troubled]);

  function add() {
    let number = entries.length + 1;
    while (names.includes(`name_${number}`)) number++;
    const name = `name_${number}`;
    put([...entries, [name, blank(each)]]);
    setOpen([...open, name]);
    setAdded(name);
  }

  function row([name, entry]: [string, unknown], index: number) {
    const isOpen = open.includes(name);
    const key = (
      <RenameInput
        size={size}
        aria-label={`Name of ${name}`}
        ref={(input) => {
          if (!input || name !== added) return;
          input.focus();
          input.select();
          setAdded(undefined);
        }}
        value={name}
        refuse={(wanted) => (names.includes(wanted) ? "That name is taken." : undefined)}
        onRename={(wanted) => {
          put(entries.with(index, [wanted, entry]));
          if (isOpen) setOpen([...open, wanted]);
        }}
      />
    );
    const field = (
      <Field
        bare
        required
        schema={each}
        label={name}
        path={`${path}.${name}`}
        sees={sees}
        problems={within(problems, name)}
        value={entry}
        onChange={(next, typedAt) =>
          onChange(withFields(value, { [name]: next === undefined ? blank(each) : next }), typedAt)
        }
      />
    );
    const remove = (
      <RowButton Icon={IconTrash} label={`Remove ${name}`} onClick={() => put(entries.toSpliced(index, 1))} />
    );
    return hasFields(each) ? (
      <fieldset key={index} className={classes.card} aria-label={name}>
        <div className={classes.row}>
          {key}
          <RowButton
            Icon={isOpen ? IconChevronDown : IconChevronRight}
            label={`${isOpen ? "Close" : "Open"} ${name}`}
            onClick={({ currentTarget }) => {
              if (!isOpen) setOpen([...open, name]);
              else if (checkFinished(currentTarget.closest("fieldset")))
                setOpen(open.filter((other) => other !== name));
            }}
          />
          {remove}
        </div>
        {isOpen && field}
      </fieldset>
    ) : (
      <div key={index} className={classes.pair}>
        {key}
        {field}
        {remove}
      </div>
    );
  }

  return (
    <Grouped {...props} label={label} problems={outside(problems, names)} onAdd={add}>
      {entries.map(row)}
    </Grouped>
  );
}

function fixedFields(variant: Resolved) {
  const fixed = Object.entries(variant.properties ?? {}).filter(([, field]) => own(field, "const"));
  return Object.fromEntries(fixed.map(([name, field]) => [name, field.const]));
}

function isOf(variant: Resolved, value: unknown): boolean {
  if (!hasFields(variant)) return same(variant.const, value);
  const fixed = Object.entries(fixedFields(variant));
  return isObject(value) && fixed.every(([name, wanted]) => same(fieldsOf(value)[name], wanted));
}

function nameOf(variant: Resolved): string {
  const fixed = variant.const ?? Object.values(fixedFields(variant))[0];
  return labelOf(String(fixed ?? Object.keys(variant.properties ?? {}).join(", ")));
}

/** Whether each variant is a fixed value, or an object that can be told from the others. */
function hasVariants(schema: Resolved): boolean {
  const objects = ((schema.anyOf ?? []) as Resolved[]).filter((each) => !("const" in each));
  const isTold = (each: Resolved) => objects.length === 1 || Object.keys(fixedFields(each)).length > 0;
  return objects.length > 0 && objects.every((each) => hasFields(each) && isTold(each));
}

function VariantField(props: FieldProps) {
  const { schema, value, onChange, problems } = props;
  const variants = schema.anyOf as Resolved[];
  const chosen = variants.find((variant) => isOf(variant, value));
  const usual = variants.find((variant) => isOf(variant, schema.default));
  const isOpen = chosen && hasFields(chosen);

  function choose(variant?: Resolved) {
    if (variant !== chosen) onChange(variant && (hasFields(variant) ? fixedFields(variant) : blank(variant)));
  }

  return (
    <div className={classes.field}>
      <ChoiceField
        {...props}
        schema={{ description: schema.description, default: usual }}
        choices={variants.map((variant) => ({ value: variant, label: nameOf(variant) }))}
        problems={isOpen ? [] : problems}
        value={chosen ?? value}
        onChange={(variant) => choose(variant as Resolved | undefined)}
      />
      {isOpen && (
        <div className={classes.nested}>
          <ObjectFields
            {...props}
            key={nameOf(chosen)}
            schema={chosen}
            hidden={Object.keys(fixedFields(chosen))}
          />
        </div>
      )}
    </div>
  );
}

const MOST_ROWS = 50;
const YES_OR_NO = [
  { value: true, label: "Yes" },
  { value: false, label: "No" },
];

/** Chooses the control for a schema. */
function Field(props: FieldProps) {
  const { schema, value, required } = props;
  const { root, Expression } = useForm();
  const kind = schema["x-expression"];
  const isLong =
    typeof value === "object" && !hasFields(schema) && Object.keys(value ?? {}).length > MOST_ROWS;
  const isOdd = !fits(schema, value) || (isLong && !kind);
  // It stays code once it fits, or the control would be swapped under the user's fingers.
  const [wasOdd, setWasOdd] = useState(isOdd);
  if (isOdd && !wasOdd) setWasOdd(true);
  if (isOdd || wasOdd || schema["x-raw"]) return <CodeField {...props} kind="json" />;

  if (kind) return Expression ? <Expression {...props} /> : <CodeField {...props} kind={kind} />;
  const names = schema.format === "zoneinfo" ? "timezone" : schema["x-names"];
  if (names === "secret") return <SecretField {...props} />;
  if (names) return <NameField {...props} kind={names} />;
  const choices = choicesOf(schema);
  if (choices) return <ChoiceField {...props} choices={choices} />;
  if (hasVariants(schema)) return <VariantField {...props} />;
  if (hasFields(schema)) return <ObjectField {...props} />;

  switch (schema.type) {
    case "string":
      return <TextField {...props} />;
    case "number":
    case "integer":
      return <NumberField {...props} />;
    case "boolean":
      // A box without a tick cannot tell "no" from "not said".
      return typeof schema.default !== "boolean" && (schema.nullable || required) ? (
        <ChoiceField {...props} choices={YES_OR_NO} />
      ) : (
        <TickField {...props} />
      );
    case "array": {
      const named = resolve(schema.items, root)["x-names"];
      const isText = ((value ?? []) as unknown[]).every((item) => typeof item === "string");
      if (named && isText) return <NamesField {...props} kind={named} />;
      return schema.prefixItems ? <CodeField {...props} kind="json" /> : <ListField {...props} />;
    }
    case "object":
      return entriesOf(schema) ? <EntriesField {...props} /> : <CodeField {...props} kind="yaml" />;
    default:
      return schema["x-text"] ? <TextField {...props} /> : <CodeField {...props} kind="any" />;
  }
}

type SchemaFormProps<T> = FormOptions & {
  schema: object;
  /** What `$ref`s point into, if the schema is part of a larger one. */
  root?: object;
  value: T;
  /** `typedAt` is the same for each keystroke in one field. */
  onChange: (value: T, typedAt?: string) => void;
  problems?: FieldProblem[];
  /** What the value is called, if it has no fields. */
  label?: string;
  /** Fields to carry along without showing them. */
  hidden?: string[];
};

/**
 * A form for any JSON Schema. It changes only what the user changes: it adds no default, and drops no field.
 * Inside a `<form>`, text that cannot be read keeps that from being submitted.
 */
export function SchemaForm<T>(props: SchemaFormProps<T>) {
  const {
    schema,
    root = schema,
    value,
    onChange,
    problems = [],
    label = "Value",
    hidden,
    ...options
  } = props;
  const resolved = resolve(schema, root as Schema);
  const field = {
    schema: resolved,
    value,
    onChange: (next: unknown, typedAt?: string) => onChange(next as T, typedAt),
    problems,
    label,
    path: "",
    sees: [],
  };
  return (
    <FormContext value={{ ...options, root: root as Schema, Field }}>
      {hidden && hasFields(resolved) && !resolved.allOf && fits(resolved, value) ? (
        <ObjectFields {...field} hidden={hidden} />
      ) : (
        <Field {...field} bare={hasFields(resolved)} required={hasFields(resolved) || undefined} />
      )}
    </FormContext>
  );
}
