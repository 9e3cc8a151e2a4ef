import { Anchor, Button, Group, Stack, Text } from "@mantine/core";
import { useHotkeys } from "@mantine/hooks";
import { IconPlayerPause, IconPlayerPlay, IconRepeat, IconStepOut } from "@tabler/icons-react";
import { useMutation, useQuery, useQueryClient } from "@tanstack/react-query";
import { Link } from "react-router";

import { addresses } from "@/api/addresses";
import { api } from "@/api/client";
import { useMayDepart } from "@/api/permissions";
import { isOpen } from "@/parts/statuses";

import { useFocus, useRun } from "../context";
import { Note } from "../parts";
import { liveKey, read } from "../queries";
import classes from "../runs.module.css";
import { place } from "../words";
import { BreakpointList } from "./breakpoints";
import { Checkpoints } from "./Checkpoints";

type Command = "pause" | "continue" | "step" | "retry";

// The next stop mostly comes within this time, and the panel then goes straight from one to the other.
const WAIT_SECONDS = 0.5;

function send(id: string, command: Command) {
  const params = { path: { id }, query: { wait: WAIT_SECONDS } };
  if (command === "pause") return api.POST("/api/runs/{id}/debug/pause", { params });
  if (command === "step") return api.POST("/api/runs/{id}/debug/step", { params, body: {} });
  return api.POST("/api/runs/{id}/debug/continue", { params, body: { retry: command === "retry" } });
}

/** What moves a debugged run, with its keys. A command that is not possible now does nothing. */
export function useControls() {
  const { id, status, debugged } = useRun().run;
  const { showPanel } = useFocus();
  const maySteer = useMayDepart();
  const queries = useQueryClient();
  const open = isOpen(status);
  const { data } = useQuery({ ...read.debugState(id), enabled: debugged && open });
  const state = open ? data : undefined;
  const sending = useMutation({
    mutationFn: (command: Command) => send(id, command),
    onSettled: () => queries.invalidateQueries({ queryKey: liveKey(id) }),
  });

  const isHeld = Boolean(state?.paused || state?.pause_wanted);
  const can = {
    pause: open && !isHeld,
    continue: isHeld,
    step: Boolean(state?.paused),
    retry: state?.at?.point === "step_error",
  };
  function give(command: Command) {
    if (!can[command] || sending.isPending) return;
    if (command === "pause") showPanel("debugger");
    sending.mutate(command);
  }
  useHotkeys(
    open && maySteer
      ? [
          ["F8", () => give(isHeld ? "continue" : "pause")],
          ["F10", () => give("step")],
          ["shift+F8", () => give("retry")],
        ]
      : [],
    ["TEXTAREA"],
  );
  return { state, can, give, isBusy: sending.isPending };
}

type Controls = ReturnType<typeof useControls>;

const COMMANDS = {
  pause: { word: "Pause", keys: "F8", Icon: IconPlayerPause },
  continue: { word: "Continue", keys: "F8", Icon: IconPlayerPlay },
  step: { word: "Step", keys: "F10", Icon: IconStepOut },
  retry: { word: "Retry", keys: "Shift+F8", Icon: IconRepeat },
};

function ControlBar({ controls: { state, can, give, isBusy } }: { controls: Controls }) {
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
              onClick={() => give(command)}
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
            {place(at)}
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
  const maySteer = useMayDepart();
  const at = controls.state?.at;
  return (
    <Stack>
      {!isOpen(status) ? (
        <Note>The run has ended. Its snapshots are kept.</Note>
      ) : maySteer ? (
        <>
          <ControlBar controls={controls} />
          <BreakpointList state={controls.state} />
        </>
      ) : (
        <Note>{at ? `Paused: ${place(at)}` : "Not paused."}</Note>
      )}
      {debugged && <Checkpoints isPaused={maySteer && Boolean(controls.state?.paused)} />}
    </Stack>
  );
}
