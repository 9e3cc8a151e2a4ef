import { useQuery } from "@tanstack/react-query";
import { lazy, Suspense } from "react";
import { Outlet, useParams } from "react-router";

import { Loading } from "@/parts/Loaded";

import { read } from "./queries";

/** The copy that a workflow is, or is a child of, unless it is detached. */
export function useCopy(name: string) {
  const { data, isLoading, errorUpdateCount } = useQuery(read.copies);
  // A child in a copy's bundle is named COPY.CHILD.
  const copy = data?.find((each) => each.name === name.split(".")[0] && each.status !== "detached");
  return { copy, isLoading: isLoading && !errorUpdateCount };
}

const CopyPage = lazy(async () => ({ default: (await import("./CopyPage")).CopyPage }));

/** Stands before the editor. A linked copy cannot be edited, so its address shows it to be read and run. */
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
