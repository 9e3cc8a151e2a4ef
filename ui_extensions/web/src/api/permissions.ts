/** Who is signed in, and what they may do. These checks only hide controls: the server enforces access. */

import { useSuspenseQuery } from "@tanstack/react-query";

import { api, body, type Schemas } from "./client";

/** The signed-in user. The shell suspends until this has loaded, so pages can read it directly. */
export function useMe(): Schemas["Me"] {
  return useSuspenseQuery({ queryKey: ["me"], queryFn: () => body(api.GET("/api/me")), staleTime: 30_000 })
    .data;
}

export type Capability = Schemas["Me"]["capabilities"][number];
export type Permission = Capability | "operator" | "member";

/** Returns a function that checks whether the user has at least one of the given permissions. */
export function useMay(): (...anyOf: Permission[]) => boolean {
  const me = useMe();
  const granted: Permission[] = [...me.capabilities];
  if (me.is_operator) granted.push("operator");
  if (me.role) granted.push("member");
  return (...anyOf) => anyOf.some((need) => granted.includes(need));
}

/** Whether the user may override the published workflow in a run: debug it, set variables or redo steps. */
export function useMayOverride(): boolean {
  const may = useMay();
  return may("runs") && may("workflows");
}
