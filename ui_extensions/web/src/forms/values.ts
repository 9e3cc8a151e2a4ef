/** Changing JSON values without touching the rest. A key may be `__proto__` or `constructor`. */

export type Fields = Record<string, unknown>;

export function isObject(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function own(value: unknown, key: string): unknown {
  return typeof value === "object" && value !== null && Object.hasOwn(value, key)
    ? (value as Fields)[key]
    : undefined;
}

export function fieldsOf(value: unknown): Fields {
  return isObject(value) ? value : {};
}

/** The object with these fields changed in their places. One that is undefined is taken out. */
export function withFields<T>(value: T, changed: Fields): T {
  const entries = Object.entries({ ...fieldsOf(value), ...changed });
  return Object.fromEntries(entries.filter(([, each]) => each !== undefined)) as T;
}

export function same(one: unknown, other: unknown): boolean {
  return one === other || JSON.stringify(one) === JSON.stringify(other);
}

/** `field` is a path such as `cases[0].when`, from the value that the form edits. */
export type FieldProblem = { message: string; field?: string | null; severity?: string };

function below(problem: FieldProblem, step: string | number): string | undefined {
  const start = typeof step === "number" ? `[${step}]` : step;
  const rest = problem.field?.startsWith(start) ? problem.field.slice(start.length) : undefined;
  return rest !== undefined && /^(\.|\[|$)/.test(rest) ? rest.replace(/^\./, "") : undefined;
}

/** The problems that lie in one part, with their paths from there. */
export function within(problems: FieldProblem[], step: string | number): FieldProblem[] {
  return problems.flatMap((problem) => {
    const field = below(problem, step);
    return field === undefined ? [] : [{ ...problem, field }];
  });
}

/** The problems that lie in none of these parts, so that their holder must show them. */
export function outside(problems: FieldProblem[], steps: (string | number)[]): FieldProblem[] {
  return problems.filter((problem) => steps.every((step) => below(problem, step) === undefined));
}

export function hasError(problems: FieldProblem[]): boolean {
  return problems.some((problem) => problem.severity !== "warning");
}
