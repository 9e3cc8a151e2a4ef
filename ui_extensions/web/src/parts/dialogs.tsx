import { Button, Group, Stack, Text } from "@mantine/core";
import { modals } from "@mantine/modals";
import { useMutation, useQueryClient } from "@tanstack/react-query";
import type { ReactNode } from "react";

import { Refusal } from "./Loaded";

type FormButtonsProps = {
  verb?: string;
  color?: string;
  isSending?: boolean;
  disabled?: boolean;
  onCancel: () => void;
};

/** The last row of a form: cancel, and send. */
export function FormButtons({ verb = "Save", color, isSending, disabled, onCancel }: FormButtonsProps) {
  return (
    <Group justify="flex-end" gap="xs">
      <Button variant="default" onClick={onCancel}>
        Cancel
      </Button>
      <Button type="submit" color={color} loading={isSending} disabled={disabled}>
        {verb}
      </Button>
    </Group>
  );
}

type DialogFormProps<T> = {
  send: () => Promise<T>;
  /** The first parts of the keys of the queries that it outdates. */
  changes: string[];
  verb?: string;
  color?: string;
  onDone?: (reply: T) => void;
  children: ReactNode;
};

/** A form in a dialog, which closes when it is sent, and shows a refusal with all that was typed kept. */
export function DialogForm<T>({ send, changes, verb, color, onDone, children }: DialogFormProps<T>) {
  const queries = useQueryClient();
  const sending = useMutation({
    mutationFn: send,
    meta: { showsError: true },
    // It may hold a password or a token.
    gcTime: 0,
    async onSuccess(reply) {
      await Promise.all(changes.map((key) => queries.invalidateQueries({ queryKey: [key] })));
      modals.closeAll();
      onDone?.(reply);
    },
  });
  return (
    <Stack
      component="form"
      onSubmit={(event) => {
        event.preventDefault();
        sending.mutate();
      }}
    >
      {children}
      {/* In view also when the form is longer than the window. */}
      <Stack
        pos="sticky"
        bottom={0}
        mt={-8}
        mb="-md"
        pt={8}
        pb="md"
        bg="var(--mantine-color-body)"
        style={{ zIndex: 2 }}
      >
        <Refusal error={sending.error} />
        <FormButtons
          verb={verb}
          color={color}
          isSending={sending.isPending}
          onCancel={() => modals.closeAll()}
        />
      </Stack>
    </Stack>
  );
}

type Action = {
  verb: string;
  name: string;
  /** What follows from it. */
  outcome: string;
  send: () => Promise<unknown>;
  changes: string[];
};

/** Asks before an action that takes something away. */
export function askToConfirm({ verb, name, outcome, send, changes }: Action): void {
  modals.open({
    title: `${verb} "${name}"?`,
    children: (
      <DialogForm verb={verb} color="red" send={send} changes={changes}>
        <Text size="sm">{outcome}</Text>
      </DialogForm>
    ),
  });
}
