/** The workflow editor: opens a draft, lays out the panes, and validates and saves as the user edits. */

import { useDisclosure, useDocumentTitle, useSessionStorage } from "@mantine/hooks";
import { modals } from "@mantine/modals";
import { IconLayoutSidebar, IconLayoutSidebarRight, IconMessageCircle } from "@tabler/icons-react";
import { useQuery, useQueryClient } from "@tanstack/react-query";
import { ReactFlowProvider } from "@xyflow/react";
import { useEffect, useId, useState } from "react";
import { useBeforeUnload, useBlocker, useParams, useSearchParams } from "react-router";
import { useStore } from "zustand";

import { ApiError } from "@/api/client";
import { useMay } from "@/api/permissions";
import { Loaded } from "@/parts/Loaded";

import { Canvas } from "./canvas/Canvas";
import { Palette } from "./canvas/Palette";
import { Tool, Toolbar } from "./canvas/Toolbar";
import classes from "./Editor.module.css";
import { Header } from "./Header";
import { SidePanel } from "./panels/SidePanel";
import { WithSourcePane } from "./SourcePane";
import { createSession, openDraft, type Opened, type Session, SessionContext } from "./state/session";
import { ChatPanel, isChat } from "./trial/ChatPanel";

/** Saves before the user leaves the page, and asks for confirmation if the save fails. */
function useSaveOnLeave({ draft }: Session) {
  const blocker = useBlocker(
    ({ currentLocation, nextLocation }) =>
      currentLocation.pathname !== nextLocation.pathname && !draft.isSaved(),
  );

  useBeforeUnload((event) => {
    if (draft.isSaved()) return;
    void draft.save();
    event.preventDefault();
  });

  useEffect(() => {
    if (blocker.state !== "blocked") return;
    void draft.save().then(() => {
      if (draft.isSaved()) return blocker.proceed();
      modals.openConfirmModal({
        title: "Leave without saving?",
        children: "Your latest changes could not be saved, and will be lost.",
        labels: { confirm: "Leave", cancel: "Stay" },
        confirmProps: { color: "red" },
        onConfirm: blocker.proceed,
        onCancel: blocker.reset,
      });
    });
  }, [blocker, draft]);
}

const DRAW_AFTER_MS = 150;
const CHECK_AFTER_MS = 300;
const SAVE_AFTER_MS = 700;
const SAVE_ANYWAY_MS = 4_000;

/** Redraws, validates and saves the text after each change, each with its own debounce. */
function useAutosave({ name, document, draft, requests }: Session) {
  const queryClient = useQueryClient();
  useEffect(() => {
    let timers: number[] = [];
    let isChecking = false;

    async function check() {
      const { text, checked } = document.getState();
      if (isChecking || text === checked) return;
      isChecking = true;
      // The header already says so when the server cannot be reached.
      const findings = await requests.check(text).catch(() => null);
      isChecking = false;
      if (findings) document.setFindings(text, findings);
      if (document.getState().text !== text) await check();
    }

    const unsubscribe = document.subscribe((now, before) => {
      if (now.text === before.text) return;
      timers.forEach(clearTimeout);
      timers = [
        setTimeout(document.flush, DRAW_AFTER_MS),
        setTimeout(check, CHECK_AFTER_MS),
        // If the edit was undone there is nothing to save, so no 409 would reveal a conflict. Ask.
        setTimeout(() => (draft.isSaved() ? draft.detectConflict() : draft.save()), SAVE_AFTER_MS),
      ];
    });
    // Covers a user who never pauses, and a server that is back after an outage. A 4xx would only recur.
    const timer = setInterval(() => {
      const { failure } = draft.getState();
      if (failure instanceof ApiError && failure.status >= 400 && failure.status < 500) return;
      void draft.save();
      void check();
    }, SAVE_ANYWAY_MS);
    const unwatch = draft.subscribe((now, before) => {
      // On saving, the server moves a renamed node's pin to the new id.
      if (now.stored.text !== before.stored.text)
        void queryClient.invalidateQueries({ queryKey: ["workflows", name, "pins"] });
    });
    addEventListener("focus", draft.detectConflict);

    return () => {
      removeEventListener("focus", draft.detectConflict);
      unsubscribe();
      unwatch();
      timers.forEach(clearTimeout);
      clearInterval(timer);
      void queryClient.invalidateQueries({ queryKey: ["workflows"], refetchType: "none" });
    };
  }, [name, document, draft, requests, queryClient]);
}

/** Returns the open private child, and keeps it in the URL so that a reload or a link opens it again. */
function useChildInUrl({ document }: Session) {
  const [search, setSearch] = useSearchParams();
  const child = useStore(document, (state) => state.child);
  useEffect(() => {
    if (child !== (search.get("child") ?? "")) setSearch(child ? { child } : {}, { replace: true });
  }, [child, search, setSearch]);
  return child;
}

function Editor({ opened }: { opened: Opened }) {
  const may = useMay();
  const [search] = useSearchParams();
  const [session] = useState(() => {
    const created = createSession(opened, !may("workflows"));
    created.document.open(search.get("child") ?? "");
    return created;
  });
  const child = useChildInUrl(session);
  const [hasPalette, palette] = useDisclosure(innerWidth >= 1_000 && !session.isReadOnly);
  const [hasPanel, panel] = useDisclosure(innerWidth >= 760);
  const canChat =
    useStore(session.document, ({ file }) => isChat(file)) && !session.isReadOnly && may("runs");
  const [hasChat, setHasChat] = useSessionStorage({ key: `chat panel ${session.name}`, defaultValue: false });
  useDocumentTitle(`${session.name} · Dagwright`);
  useAutosave(session);
  useSaveOnLeave(session);
  return (
    <SessionContext value={session}>
      <ReactFlowProvider>
        <div className={classes.editor}>
          <Header />
          <div className={classes.columns}>
            {hasPalette && <Palette />}
            <WithSourcePane>
              <Canvas key={child} onOpen={panel.open}>
                <Toolbar>
                  <Tool
                    label="Palette"
                    Icon={IconLayoutSidebar}
                    pressed={hasPalette}
                    disabled={session.isReadOnly}
                    onClick={palette.toggle}
                  />
                  <Tool
                    label="Side panel"
                    Icon={IconLayoutSidebarRight}
                    pressed={hasPanel}
                    onClick={panel.toggle}
                  />
                  {canChat && (
                    <Tool
                      label="Chat with the draft"
                      Icon={IconMessageCircle}
                      pressed={hasChat}
                      onClick={() => setHasChat(!hasChat)}
                    />
                  )}
                </Toolbar>
              </Canvas>
            </WithSourcePane>
            {hasPanel && <SidePanel />}
            {canChat && hasChat && <ChatPanel />}
          </div>
        </div>
      </ReactFlowProvider>
    </SessionContext>
  );
}

export function EditorPage() {
  const name = useParams().name!;
  // A new query key per visit: the draft is loaded once, and from then on the editor owns the text.
  const visit = useId();
  const query = useQuery({
    queryKey: ["editor", name, visit],
    queryFn: () => openDraft(name),
    staleTime: "static",
    gcTime: 0,
  });
  return <Loaded query={query}>{(opened) => <Editor key={name} opened={opened} />}</Loaded>;
}
