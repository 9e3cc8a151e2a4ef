/** Relative times and durations that keep themselves up to date. */

import { useEffect, useState } from "react";

import { duration } from "./format";

/** The time in milliseconds, renewed at this interval; never if that is null. */
export function useNow(intervalMs: number | null): number {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    if (intervalMs === null) return;
    const timer = setInterval(() => setNow(Date.now()), intervalMs);
    return () => clearInterval(timer);
  }, [intervalMs]);
  return now;
}

const UNITS = [
  ["year", 31_557_600],
  ["month", 2_629_800],
  ["day", 86_400],
  ["hour", 3_600],
  ["minute", 60],
] as const;
const RELATIVE = new Intl.RelativeTimeFormat("en");

/** An instant as "5 minutes ago" or "in 2 days", with the exact time on hover. */
export function Ago({ at }: { at: string }) {
  const seconds = (Date.parse(at) - useNow(20_000)) / 1_000;
  const unit = UNITS.find(([, length]) => Math.abs(seconds) >= length);
  return (
    <time dateTime={at} title={new Date(at).toLocaleString()} style={{ whiteSpace: "nowrap" }}>
      {unit
        ? RELATIVE.format(Math.round(seconds / unit[1]), unit[0])
        : seconds > 25
          ? "within a minute"
          : "just now"}
    </time>
  );
}

type ElapsedProps = { of: { started_at: string | null; ended_at: string | null } };

/** How long it took, or has taken so far. */
export function Elapsed({ of: { started_at, ended_at } }: ElapsedProps) {
  const now = useNow(started_at && !ended_at ? 500 : null);
  if (!started_at) return "–";
  return duration((ended_at ? Date.parse(ended_at) : now) - Date.parse(started_at));
}
