/** The marketplace's types and queries. */

import { queryOptions } from "@tanstack/react-query";

import { api, body, type Schemas } from "@/api/client";

export type Copy = Schemas["InstalledCopy"];
export type Publication = Schemas["Publication"];
export type Destination = Schemas["Destination"];
export type Terms = Pick<Publication, "sealed" | "allows_detach" | "needs_entitlement">;

/** The query key prefixes to invalidate after any marketplace change. */
export const INVALIDATES = ["marketplace", "workflows"];

export const listingAddress = (publisher: string, name: string) =>
  `/marketplace/${encodeURIComponent(publisher)}/${encodeURIComponent(name)}`;

export const marketplaceQueries = {
  listings: queryOptions({
    queryKey: ["marketplace", "listings"],
    queryFn: async () => (await body(api.GET("/api/listings"))).items,
  }),
  listing: (publisher: string, name: string) =>
    queryOptions({
      queryKey: ["marketplace", "listings", publisher, name],
      queryFn: () =>
        body(api.GET("/api/listings/{publisher}/{name}", { params: { path: { publisher, name } } })),
    }),
  publications: queryOptions({
    queryKey: ["marketplace", "publications"],
    queryFn: async () => (await body(api.GET("/api/publications"))).items,
  }),
  copies: queryOptions({
    queryKey: ["marketplace", "copies"],
    queryFn: async () => (await body(api.GET("/api/copies"))).items,
  }),
};
