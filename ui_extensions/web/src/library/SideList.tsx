/** The frame of the Library and Settings sections: a list of their pages beside the current one. */

import { Navigate, NavLink, Outlet, useMatches } from "react-router";

import { useMay } from "@/api/permissions";
import { NotAllowed } from "@/shell/fallbackPages";

import classes from "./SideList.module.css";
import type { SidePage } from "./sidePages";

/** Reads the section's pages, and the current page, from the `handle` of the matched routes. */
export function SideList() {
  const may = useMay();
  const [{ label, pages }, current] = useMatches().flatMap(({ handle }) => handle ?? []) as [
    { label: string; pages: SidePage[] },
    SidePage?,
  ];
  const open = pages.filter((page) => may(...page.needs));
  if (!current && open[0]) return <Navigate to={open[0].path} replace />;
  return (
    <div className={classes.frame}>
      <nav aria-label={label} className={classes.list}>
        {open.map((page) => (
          <NavLink key={page.path} to={page.path} className={classes.link}>
            <page.Icon size={16} aria-hidden />
            {page.label}
          </NavLink>
        ))}
      </nav>
      <div>{current && may(...current.needs) ? <Outlet /> : <NotAllowed />}</div>
    </div>
  );
}
