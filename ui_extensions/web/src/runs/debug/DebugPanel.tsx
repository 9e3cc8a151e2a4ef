/** The debugger's tab: pause, continue, step and retry, above the breakpoints and snapshots. */

import { Anchor, Button, Group, Stack, Text } from "@mantine/core";
import { useHotkeys } from "@mantine/hooks";
import { IconPlayerPause, IconPlayerPlay, IconRepeat, IconStepOut } from "@tabler/icons-react";
import { useMutation, useQuery, useQueryClient } from "@tanstack/react-query";
import { Link } from "react-router";

import { addresses } from "@/api/addresses";
import { api } from "@/api/client";
import { useMayOverride } from "@/api/permissions";
import { isOpen } from "@/parts/statuses";

import { useFocus, useRun } from "../context";
import { Note } from "../parts";
import { liveKey, runQueries } from "../queries";
import classes from "../runs.module.css";
import { positionText } from "../words";
import { BreakpointList } from "./breakpoints";
import { Checkpoints } from "./Checkpoints";

type Command = "pause" | "continue" | "step" | "retry";

// The next pause usually comes within this time, so the panel does not flicker between two pauses.
const WAIT_SECONDS = 0.5;

function send(id: string, command: Command) {
  const params = { path: { id }, query: { wait: WAIT_SECONDS } };
  if (command === "pause") return api.POST("/api/runs/{id}/debug/pause", { params });
  if (command === "step") return api.POST("/api/runs/{id}/debug/step", { params, body: {} });
  return api.POST("/api/runs/{id}/debug/continue", { params, body: { retry: command === "retry" } });
}

/** The debugger's commands and their shortcuts. A command that is not available does nothing. */
export function useControls() {
  const { id, status, debugged } = useRun().run;
  const { showPanel } = useFocus();
  const mayDebug = useMayOverride();
  const queryClient = useQueryClient();
  const open = isOpen(status);
  const { data } = useQuery({ ...runQueries.debugState(id), enabled: debugged && open });
  const state = open ? data : undefined;
  const sending = useMutation({
    mutationFn: (command: Command) => send(id, command),
    onSettled: () => queryClient.invalidateQueries({ queryKey: liveKey(id) }),
  });

  const isPausing = Boolean(state?.paused || state?.pause_wanted);
  const can = {
    pause: open && !isPausing,
    continue: isPausing,
    step: Boolean(state?.paused),
    retry: state?.at?.point === "step_error",
  };
  function execute(command: Command) {
    if (!can[command] || sending.isPending) return;
    if (command === "pause") showPanel("debugger");
    sending.mutate(command);
  }
  useHotkeys(
    open && mayDebug
      ? [
          ["F8", () => execute(isPausing ? "continue" : "pause")],
          ["F10", () => execute("step")],
          ["shift+F8", () => execute("retry")],
        ]
      : [],
    ["TEXTAREA"],
  );
  return { state, can, execute, isBusy: sending.isPending };
}

type Controls = ReturnType<typeof useControls>;

const COMMANDS = {
  pause: { word: "Pause", keys: "F8", Icon: IconPlayerPause },
  continue: { word: "Continue", keys: "F8", Icon: IconPlayerPlay },
  step: { word: "Step", keys: "F10", Icon: IconStepOut },
  retry: { word: "Retry", keys: "Shift+F8", Icon: IconRepeat },
};

function ControlBar({ controls: { state, can, execute, isBusy } }: { controls: Controls }) {
  const { id } = useRun().run;
  const at = state?.at;
  const shown = [
    can.continue ? "continue" : "pause",
    "step",
    ...(can.retry ? (["retry"] as const) : []),
  ] as const;
  return (
    <Stack gap="xs">
      <Group gap={6}>
        {shown.map((command, index) => {
          const { word, keys, Icon } = COMMANDS[command];
          // Not `disabled`, which would take the focus away between one stop and the next.
          return (
            <Button
              key={index}
              size="xs"
              px="xs"
              variant={command === "continue" ? "filled" : "default"}
              leftSection={<Icon size={15} />}
              rightSection={
                <kbd aria-hidden className={classes.keys}>
                  {keys}
                </kbd>
              }
              aria-keyshortcuts={keys}
              aria-disabled={!can[command] || isBusy}
              data-disabled={!can[command] || undefined}
              onClick={() => execute(command)}
            >
              {word}
            </Button>
          );
        })}
      </Group>
      <output aria-label="Position" className={classes.position} data-paused={at ? true : undefined}>
        {at ? (
          <>
            <Text span inherit fw={600}>
              Paused:
            </Text>{" "}
            {positionText(at)}
            {at.run_id !== id && (
              <Anchor
                component={Link}
                to={`${addresses.run(at.run_id)}?panel=debugger`}
                inherit
                display="block"
              >
                Go to the run that is paused there
              </Anchor>
            )}
          </>
        ) : state?.pause_wanted ? (
          "It will pause at its next checkpoint."
        ) : (
          "Not paused. Pause it, or set a breakpoint."
        )}
      </output>
    </Stack>
  );
}

export function DebugPanel({ controls }: { controls: Controls }) {
  const { status, debugged } = useRun().run;
  const mayDebug = useMayOverride();
  const at = controls.state?.at;
  return (
    <Stack>
      {!isOpen(status) ? (
        <Note>The run has ended. Its snapshots are kept.</Note>
      ) : mayDebug ? (
        <>
          <ControlBar controls={controls} />
          <BreakpointList state={controls.state} />
        </>
      ) : (
        <Note>{at ? `Paused: ${positionText(at)}` : "Not paused."}</Note>
      )}
      {debugged && <Checkpoints isPaused={mayDebug && Boolean(controls.state?.paused)} />}
    </Stack>
  );
}
