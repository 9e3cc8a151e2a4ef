import { useSuspenseQuery } from "@tanstack/react-query";

import { api, body, type Schemas } from "./client";

/** Who is signed in. The shell waits for it, so a page never has to. */
export function useMe(): Schemas["Me"] {
  return useSuspenseQuery({ queryKey: ["me"], queryFn: () => body(api.GET("/api/me")), staleTime: 30_000 })
    .data;
}

export type Capability = Schemas["Me"]["capabilities"][number];
export type Need = Capability | "operator" | "member";

/** Gives a test of whether the user has any of some rights. It only tidies the page: the server decides. */
export function useMay(): (...anyOf: Need[]) => boolean {
  const me = useMe();
  const held: Need[] = [...me.capabilities];
  if (me.is_operator) held.push("operator");
  if (me.role) held.push("member");
  return (...anyOf) => anyOf.some((need) => held.includes(need));
}

/** Whether the user may make a run depart from what was published: debug it, give it variables, redo steps. */
export function useMayDepart(): boolean {
  const may = useMay();
  return may("runs") && may("workflows");
}
