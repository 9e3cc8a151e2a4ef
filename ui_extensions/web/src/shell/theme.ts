/** The Mantine theme, and the CSS variables for light and dark. */

import { createTheme, type CSSVariablesResolver } from "@mantine/core";

const DIALOG = {
  // No exit transition: a dialog opened during it would inherit the typed text, which may be a secret.
  defaultProps: { closeButtonProps: { "aria-label": "Close" }, transitionProps: { exitDuration: 0 } },
  // Scroll padding keeps a focused field clear of the sticky title and buttons.
  styles: { title: { fontWeight: 650 }, content: { scrollPaddingBlock: 72 } },
};

export const theme = createTheme({
  primaryColor: "indigo",
  primaryShade: 7,
  defaultRadius: "md",
  cursorType: "pointer",
  respectReducedMotion: true,
  fontFamily: "'Inter Variable', system-ui, sans-serif",
  fontFamilyMonospace: "'JetBrains Mono Variable', ui-monospace, monospace",
  headings: { fontWeight: "650" },
  colors: {
    dark: [
      "#e2e4ea",
      "#bfc3cf",
      "#979dae",
      "#6b7183",
      "#383c49",
      "#2c303b",
      "#22252e",
      "#1a1c23",
      "#14161b",
      "#0e0f13",
    ],
  },
  components: {
    Badge: { defaultProps: { variant: "light", radius: "sm", tt: "none", fw: 600 } },
    Modal: DIALOG,
    Drawer: DIALOG,
    Table: { defaultProps: { verticalSpacing: "xs", horizontalSpacing: "md" } },
    Tooltip: {
      defaultProps: { openDelay: 300, fz: "xs", events: { hover: true, focus: true, touch: false } },
    },
  },
});

const TINTED = ["red", "orange", "yellow", "teal", "blue", "indigo", "grape"];
const tint = (color: string, percent: number) =>
  `color-mix(in srgb, var(--mantine-color-${color}-6) ${percent}%, var(--mantine-color-body))`;

// Mantine's own are so strong in the dark that every badge and notice looks like an alarm.
const DARK_TINTS = Object.fromEntries(
  TINTED.flatMap((color) => [
    [`--mantine-color-${color}-light`, tint(color, 18)],
    [`--mantine-color-${color}-light-hover`, tint(color, 26)],
    [`--mantine-color-${color}-light-color`, `var(--mantine-color-${color}-3)`],
  ]),
);

export const variables: CSSVariablesResolver = () => ({
  variables: {},
  light: {
    "--page": "#f7f8fa",
    "--line": "var(--mantine-color-gray-3)",
    "--mantine-color-dimmed": "#636b76",
    "--mantine-color-error": "var(--mantine-color-red-8)",
    // Mantine's own fall short of a contrast of 4.5 on their tints.
    "--mantine-color-yellow-light-color": "#8a5700",
    "--mantine-color-orange-light-color": "#ad3a08",
    "--mantine-color-teal-light-color": "#066a4c",
  },
  dark: {
    ...DARK_TINTS,
    "--page": "var(--mantine-color-dark-8)",
    "--line": "var(--mantine-color-dark-4)",
    "--mantine-color-anchor": "var(--mantine-color-indigo-3)",
    "--mantine-color-error": "var(--mantine-color-red-4)",
  },
});
