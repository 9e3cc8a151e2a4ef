/** Choosing and listing the capabilities of a key, an organisation or the installation. */

import { Checkbox, SimpleGrid } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";

import { api, body, type Schemas } from "@/api/client";
import type { Capability } from "@/api/permissions";

/** Every capability with its meaning; none until they have loaded. */
export function useCapabilities(): Schemas["CapabilityDocument"][] {
  const { data } = useQuery({
    queryKey: ["capabilities"],
    queryFn: () => body(api.GET("/api/capabilities")),
  });
  return data?.items ?? [];
}

type CapabilityChoiceProps = {
  value: Capability[];
  onChange: (value: Capability[]) => void;
  /** Whether to mark those that the operator has switched off for the user's organisation. */
  marksSwitchedOff?: boolean;
};

export function CapabilityChoice({ value, onChange, marksSwitchedOff }: CapabilityChoiceProps) {
  const capabilities = useCapabilities();
  return (
    <Checkbox.Group
      label="Capabilities"
      value={value}
      onChange={(chosen) => onChange(chosen as Capability[])}
    >
      <SimpleGrid cols={{ base: 1, xs: 2 }} verticalSpacing="xs" mt={6}>
        {capabilities.map(({ name, meaning, switched_on }) => (
          <Checkbox
            key={name}
            value={name}
            label={marksSwitchedOff && !switched_on ? `${name} (switched off by the operator)` : name}
            description={`May ${meaning}.`}
            styles={{ description: { marginTop: 0 } }}
          />
        ))}
      </SimpleGrid>
    </Checkbox.Group>
  );
}

/** Lists the granted capabilities, or says "All but ..." if that is shorter. */
export function CapabilityList({ given }: { given: Capability[] }) {
  const all = useCapabilities().map(({ name }) => name);
  const lacking = all.filter((name) => !given.includes(name));
  if (all.length === 0 || lacking.length >= given.length) return given.join(", ") || "None";
  return lacking.length > 0 ? `All but ${lacking.join(", ")}` : "All";
}
