/** Monthly caps: meters of how much is used, and the dialog that sets them. */

import { Badge, Box, Group, Progress, SimpleGrid, Text, TextInput } from "@mantine/core";
import { modals } from "@mantine/modals";
import { IconAlertTriangle } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";

import { api, body, type Schemas } from "@/api/client";
import { DialogForm } from "@/parts/dialogs";
import { Loaded } from "@/parts/Loaded";

import { ALL_MEASURES, amount, amountUsed, type Measure, MEASURES } from "./measures";

export function useCaps() {
  return useQuery({ queryKey: ["caps"], queryFn: () => body(api.GET("/api/caps")) });
}

const WARN_AT_PERCENT = 80;

/** How much of each cap is used this month. */
export function CapMeters({ holder: { caps, used, reached } }: { holder: Schemas["CapsDocument"] }) {
  const capped = ALL_MEASURES.filter((measure) => caps[measure] != null);
  if (capped.length === 0)
    return (
      <Text size="sm" c="dimmed">
        No caps
      </Text>
    );
  return (
    <SimpleGrid minColWidth={220} autoFlow="auto-fill" spacing="lg" verticalSpacing="xs">
      {capped.map((measure) => {
        const isReached = reached.includes(measure);
        const percent = isReached ? 100 : (100 * used[measure]) / caps[measure]!;
        return (
          <Box key={measure}>
            <Group gap={6} mb={4} mih={20}>
              <Text size="xs" c="dimmed">
                {MEASURES[measure]}
              </Text>
              {isReached && (
                <Badge size="sm" color="red" leftSection={<IconAlertTriangle size={12} aria-hidden />}>
                  Reached
                </Badge>
              )}
              <Text size="xs" fw={600} ml="auto">
                {amountUsed(measure, used)} of {amount(measure, caps[measure]!)}
              </Text>
            </Group>
            <Progress
              aria-label={MEASURES[measure]}
              value={percent}
              size={6}
              color={isReached ? "red" : percent >= WARN_AT_PERCENT ? "yellow" : "indigo.5"}
            />
          </Box>
        );
      })}
    </SimpleGrid>
  );
}

type CapsFormProps = { holder: Schemas["CapsDocument"]; save: (caps: Schemas["Caps"]) => Promise<unknown> };

// A comma counts only between thousands. Dropping the one in "12,50" would make the cap 100 times higher.
const WHOLE = String.raw`(\d+|[1-9]\d{0,2}(,\d{3})+)`;
const COUNT = { pattern: String.raw`\s*${WHOLE}\s*`, title: "A whole number, such as 1,000." };
const MONEY = { pattern: String.raw`\s*\$?(${WHOLE}(\.\d*)?|\.\d+)\s*`, title: "An amount, such as 12.50." };

function CapsForm({ holder: { caps, used }, save }: CapsFormProps) {
  const [typed, setTyped] = useState<Partial<Record<Measure, string>>>({});
  const changed = Object.entries(typed).map(([measure, text]) => [
    measure,
    text ? Number(text.replaceAll(/[$,]/g, "")) : null,
  ]);
  return (
    <DialogForm send={() => save({ ...caps, ...Object.fromEntries(changed) })} invalidates={["caps"]}>
      <Text size="sm" c="dimmed">
        Once a cap is reached, whatever would add to it is refused until the next month. 0 allows nothing.
      </Text>
      <SimpleGrid cols={2}>
        {ALL_MEASURES.map((measure) => (
          <TextInput
            key={measure}
            label={measure === "cost" ? "Cost in US dollars" : MEASURES[measure]}
            description={`Used: ${amountUsed(measure, used)}`}
            placeholder="No cap"
            inputMode="decimal"
            autoComplete="off"
            {...(measure === "cost" ? MONEY : COUNT)}
            value={typed[measure] ?? caps[measure] ?? ""}
            onChange={(event) => setTyped({ ...typed, [measure]: event.currentTarget.value })}
          />
        ))}
      </SimpleGrid>
    </DialogForm>
  );
}

type Holder = { kind: "organisation" | "key"; name: string };

/** Saving replaces all five caps, so the form starts from freshly fetched values. */
function CapsDialog({ kind, name }: Holder) {
  const params = { path: { name } };
  const query = useQuery({
    queryKey: ["caps to edit", kind, name],
    queryFn: async () =>
      kind === "key"
        ? (await body(api.GET("/api/caps"))).keys.find((key) => key.name === name)!
        : body(api.GET("/api/organisations/{name}/caps", { params })),
    gcTime: 0,
  });
  const save = (caps: Schemas["Caps"]) =>
    api.PUT(kind === "key" ? "/api/keys/{name}/caps" : "/api/organisations/{name}/caps", {
      params,
      body: caps,
    });
  return <Loaded query={query}>{(holder) => <CapsForm holder={holder} save={save} />}</Loaded>;
}

export function editCaps(kind: Holder["kind"], name: string): void {
  modals.open({ title: `Monthly caps of ${name}`, children: <CapsDialog kind={kind} name={name} /> });
}
