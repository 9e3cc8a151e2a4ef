/** Reading and changing a workflow's pinned outputs. */

import { useMutation, useQuery, useQueryClient } from "@tanstack/react-query";

import { api, body, type Schemas } from "@/api/client";
import type { Definition } from "@/api/definition";

export type Draft = {
  definition: Definition;
  /** Stores the draft as an unpublished version, which a run needs, and returns its number. */
  storeVersion: () => Promise<number>;
};

export function usePins(name: string) {
  return useQuery({
    queryKey: ["workflows", name, "pins"],
    async queryFn() {
      // A draft that was never run or published has no workflow record, and so no pins.
      const { items } = await body(api.GET("/api/workflows"));
      if (!items.some((each) => each.name === name)) return [];
      return (await body(api.GET("/api/workflows/{name}/pins", { params: { path: { name } } }))).items;
    },
  });
}

/** A mutation that pins what `wanted` returns, or removes the pin if that is null. */
export function usePinning(name: string, node: string, wanted: () => Promise<Schemas["PinRequest"] | null>) {
  const queryClient = useQueryClient();
  const params = { path: { name, node } };
  return useMutation({
    async mutationFn() {
      const body = await wanted();
      await (body
        ? api.PUT("/api/workflows/{name}/pins/{node}", { params, body })
        : api.DELETE("/api/workflows/{name}/pins/{node}", { params }));
    },
    async onSuccess() {
      await queryClient.invalidateQueries({ queryKey: ["workflows", name, "pins"] });
      await queryClient.invalidateQueries({ queryKey: ["runs", "scope"] });
    },
  });
}
