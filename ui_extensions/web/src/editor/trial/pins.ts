import { useMutation, useQuery, useQueryClient } from "@tanstack/react-query";

import { api, body, type Schemas } from "@/api/client";
import type { Definition } from "@/api/definition";

export type Draft = {
  definition: Definition;
  /** Gives the number of a version that holds it. A run needs one, but it need not be published. */
  storeVersion: () => Promise<number>;
};

export function usePins(name: string) {
  return useQuery({
    queryKey: ["workflows", name, "pins"],
    async queryFn() {
      // A draft that was never run or published is no workflow yet.
      const { items } = await body(api.GET("/api/workflows"));
      if (!items.some((each) => each.name === name)) return [];
      return (await body(api.GET("/api/workflows/{name}/pins", { params: { path: { name } } }))).items;
    },
  });
}

/** Pins what `wanted` gives, or takes the pin away if that is nothing. */
export function usePinning(name: string, node: string, wanted: () => Promise<Schemas["PinRequest"] | null>) {
  const queries = useQueryClient();
  const params = { path: { name, node } };
  return useMutation({
    async mutationFn() {
      const body = await wanted();
      await (body
        ? api.PUT("/api/workflows/{name}/pins/{node}", { params, body })
        : api.DELETE("/api/workflows/{name}/pins/{node}", { params }));
    },
    async onSuccess() {
      await queries.invalidateQueries({ queryKey: ["workflows", name, "pins"] });
      await queries.invalidateQueries({ queryKey: ["runs", "scope"] });
    },
  });
}
