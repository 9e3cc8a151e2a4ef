/** Decides whether a workflow's URL opens the editor or the page of a marketplace copy. */

import { useQuery } from "@tanstack/react-query";
import { lazy, Suspense } from "react";
import { Outlet, useParams } from "react-router";

import { Loading } from "@/parts/Loaded";

import { marketplaceQueries } from "./queries";

/** The marketplace copy that this workflow belongs to, if any. A detached copy is an ordinary workflow. */
export function useCopy(name: string) {
  const { data, isLoading, errorUpdateCount } = useQuery(marketplaceQueries.copies);
  // A child in a copy's bundle is named COPY.CHILD.
  const copy = data?.find((each) => each.name === name.split(".")[0] && each.status !== "detached");
  return { copy, isLoading: isLoading && !errorUpdateCount };
}

const CopyPage = lazy(async () => ({ default: (await import("./CopyPage")).CopyPage }));

/** The editor's parent route. A linked copy cannot be edited, so it renders `CopyPage` instead. */
export function UnlessCopy() {
  const name = useParams().name!;
  const { copy, isLoading } = useCopy(name);
  if (isLoading) return <Loading />;
  if (!copy) return <Outlet />;
  return (
    <Suspense fallback={<Loading />}>
      <CopyPage copy={copy} name={name} />
    </Suspense>
  );
}
