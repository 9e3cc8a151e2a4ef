/** The limits that keys and members share (policy, expiry and monthly caps), as form fields and as text. */

import { Checkbox, Group, Input, Stack, TagsInput, Text, TextInput } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";

import { api, body, type Schemas } from "@/api/client";
import { useCaps } from "@/usage/caps";
import { ALL_MEASURES, amount, MEASURES } from "@/usage/measures";

export type Limits = { policy: Schemas["Policy"]; expires_at: string | null };

export const POLICY_KINDS = ["workflows", "models", "tools", "connections", "knowledge", "hosts"] as const;

/** One line for each kind that the policy limits. */
export function policyLines(policy: Schemas["Policy"]): string[] {
  return POLICY_KINDS.flatMap((kind) => {
    const names = policy[kind];
    return names ? [names.length > 0 ? `Only ${kind} ${names.join(", ")}` : `No ${kind}`] : [];
  });
}

type PolicyRowProps = {
  kind: (typeof POLICY_KINDS)[number];
  /** Null allows any. */
  names: string[] | null;
  onChange: (names: string[] | null) => void;
};

function PolicyRow({ kind, names, onChange }: PolicyRowProps) {
  const { data: known = [] } = useQuery({
    queryKey: [kind, "names"],
    queryFn: () => body<{ items: { name: string }[] }>(api.GET(`/api/${kind}` as "/api/workflows")),
    select: (page) => page.items.map((item) => item.name),
    enabled: names !== null && kind !== "hosts",
  });
  const none = kind === "hosts" ? "None. Add api.example.com or *.example.com" : "None. Add a name";
  return (
    <Group gap="xs" mih={30}>
      <Checkbox
        w={170}
        label={`Any ${kind === "knowledge" ? "knowledge base" : kind.slice(0, -1)}`}
        checked={names === null}
        onChange={(event) => onChange(event.currentTarget.checked ? null : [])}
      />
      {names && (
        <TagsInput
          size="xs"
          flex="1 1 240px"
          aria-label={`Allowed ${kind}`}
          placeholder={names.length === 0 ? none : undefined}
          splitChars={[",", " "]}
          data={[...new Set([...(kind === "models" ? ["default"] : []), ...known])]}
          limit={20}
          value={names}
          onChange={onChange}
        />
      )}
    </Group>
  );
}

type LimitFieldsProps = { value: Limits; onChange: (changes: Partial<Limits>) => void };

const localDay = (at: Date) =>
  new Date(at.getTime() - at.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);

/** The policy and the expiry, which keys and members both have. */
export function LimitFields({ value: { policy, expires_at }, onChange }: LimitFieldsProps) {
  return (
    <>
      <Input.Wrapper
        label="Policy"
        labelElement="div"
        description="What it may use or change. It does not limit reading, except of knowledge bases."
      >
        <Stack gap={6} mt={6}>
          {POLICY_KINDS.map((kind) => (
            <PolicyRow
              key={kind}
              kind={kind}
              names={policy[kind] ?? null}
              onChange={(names) => onChange({ policy: { ...policy, [kind]: names } })}
            />
          ))}
        </Stack>
      </Input.Wrapper>
      <TextInput
        type="date"
        label="Expires on"
        description="At the start of that day, in your time zone. Leave it empty for never."
        max="9999-12-30"
        defaultValue={expires_at ? localDay(new Date(expires_at)) : ""}
        onChange={({ currentTarget: { value, validity } }) =>
          validity.valid && onChange({ expires_at: value ? new Date(`${value}T00:00`).toISOString() : null })
        }
      />
    </>
  );
}

/** The policy and the monthly caps of a key or a member. */
export function LimitLines({ holder }: { holder: { name: string; policy: Schemas["Policy"] } }) {
  const own = useCaps().data?.keys.find(({ name }) => name === holder.name);
  const caps = ALL_MEASURES.flatMap((measure) => {
    const cap = own?.caps[measure];
    if (cap == null) return [];
    const reached = own?.reached.includes(measure) ? ", reached" : "";
    return [`${MEASURES[measure]}: ${amount(measure, cap)} a month${reached}`];
  });
  const lines = [...policyLines(holder.policy), ...caps];
  if (lines.length === 0)
    return (
      <Text size="sm" c="dimmed">
        None
      </Text>
    );
  return lines.map((line) => (
    <Text key={line} size="xs" lineClamp={2}>
      {line}
    </Text>
  ));
}
