import { notifications } from "@mantine/notifications";
import { MutationCache, QueryCache, QueryClient } from "@tanstack/react-query";
import createClient from "openapi-fetch";

import { parseJson } from "./json";
import type { components, paths } from "./schema";

export type Schemas = components["schemas"];
export type Problem = Schemas["Problem"];

export class ApiError extends Error {
  constructor(
    readonly status: number,
    readonly code: string,
    message: string,
    readonly problems: Problem[] = [],
  ) {
    super(message);
  }
}

export function isUnreachable(error: unknown): boolean {
  return error instanceof ApiError && error.code === "unreachable";
}

export const api = createClient<paths>();

/** The library reads a body with `json()`, which would round long integers, unless it has no stated length. */
function withExactIntegers(response: Response): Response | undefined {
  // Chromium gives a 204 an empty body, but refuses to make a new one with it.
  if (response.status === 204 || !response.headers.get("content-type")?.startsWith("application/json"))
    return;
  const exact = new Response(response.body, response);
  // Only its presence matters. A proxy that compresses the reply takes it out.
  if (!exact.headers.has("content-length")) exact.headers.set("content-length", "unknown");
  exact.json = async () => parseJson(await exact.text());
  return exact;
}

api.use({
  onError({ request }) {
    if (request.signal.aborted) return;
    return new ApiError(0, "unreachable", "The server cannot be reached.");
  },
  async onResponse({ response }) {
    if (response.ok) return withExactIntegers(response);
    if (response.status === 401) {
      location.assign(`/sign-in?${new URLSearchParams({ next: location.pathname + location.search })}`);
    }
    // A proxy in front of the server answers in its own way.
    if (!response.headers.get("content-type")?.startsWith("application/json")) {
      throw new ApiError(response.status, "unreachable", `The server answered ${response.status}.`);
    }
    const { error } = (await response.json()) as Schemas["ErrorReply"];
    throw new ApiError(response.status, error.code, error.message, error.problems);
  },
});

/** The body of a reply. A refusal has been thrown as an `ApiError` by then. */
export async function body<T>(reply: Promise<{ data?: T }>): Promise<T> {
  return (await reply).data as T;
}

declare module "@tanstack/react-query" {
  interface Register {
    mutationMeta: {
      /** The component shows the error itself, so no notification does. */
      showsError?: boolean;
    };
  }
}

const AWAY = "the server is away";

export const queries = new QueryClient({
  defaultOptions: {
    // The server may well be on this machine, so being offline says nothing.
    queries: {
      networkMode: "always",
      retry: (failures, error) => failures < 2 && isUnreachable(error),
    },
    mutations: { networkMode: "always" },
  },
  // Data stays in view when it cannot be read again, and must not pass for current.
  queryCache: new QueryCache({
    onError(error, { state }) {
      if (state.data === undefined || !isUnreachable(error)) return;
      const message = "What you see may be out of date. This page will catch up by itself.";
      notifications.show({
        id: AWAY,
        color: "gray",
        loading: true,
        autoClose: false,
        title: error.message,
        message,
      });
    },
    onSuccess: () => void notifications.hide(AWAY),
  }),
  mutationCache: new MutationCache({
    onError(error, _variables, _result, mutation) {
      if (!mutation.meta?.showsError)
        notifications.show({ color: "red", message: error.message, autoClose: 10_000 });
    },
  }),
});
