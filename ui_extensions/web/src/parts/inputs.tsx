/** Inputs that several pages share: a new name, a new password, and a value to copy. */

import {
  Button,
  Group,
  PasswordInput,
  type PasswordInputProps,
  TextInput,
  type TextInputProps,
} from "@mantine/core";
import { useClipboard } from "@mantine/hooks";
import { IconCheck, IconCopy } from "@tabler/icons-react";

const RULE = "Letters, digits, _ and -.";
// The server checks names too, but one with a "/" would never reach the route that does.
const PATTERN = String.raw`\s*[\p{L}\p{M}\p{Nd}_\-]{1,128}\s*`;

type NameInputProps = Omit<TextInputProps, "onChange"> & { value: string; onChange: (name: string) => void };

/** The name of something new, in a form. Trim it before sending it. */
export function NameInput({ value, onChange, ...input }: NameInputProps) {
  const isValid = !value || new RegExp(`^${PATTERN}$`, "u").test(value);
  return (
    <TextInput
      label="Name"
      description={RULE}
      required
      pattern={PATTERN}
      title={RULE}
      error={!isValid}
      data-autofocus
      autoComplete="off"
      spellCheck={false}
      value={value}
      onChange={(event) => onChange(event.currentTarget.value)}
      {...input}
    />
  );
}

type NewPasswordProps = Omit<PasswordInputProps, "onChange"> & {
  value: string;
  onChange: (password: string) => void;
};

export function NewPassword({ onChange, ...input }: NewPasswordProps) {
  return (
    <PasswordInput
      label="Password"
      description="At least 10 characters."
      required
      autoComplete="new-password"
      onChange={(event) => onChange(event.currentTarget.value)}
      {...input}
    />
  );
}

type CopyFieldProps = { label: string; description: string; value: string };

export function CopyField({ label, description, value }: CopyFieldProps) {
  const clipboard = useClipboard();
  return (
    <Group gap="xs" align="flex-end">
      <TextInput
        label={label}
        description={
          clipboard.error
            ? "This browser does not let the page copy. Select the text and copy it."
            : description
        }
        readOnly
        flex="1 1 240px"
        value={value}
        onFocus={(event) => event.currentTarget.select()}
      />
      <Button
        variant="default"
        leftSection={clipboard.copied ? <IconCheck size={16} /> : <IconCopy size={16} />}
        onClick={() => clipboard.copy(value)}
      >
        {clipboard.copied ? "Copied" : "Copy"}
      </Button>
    </Group>
  );
}
