/** The fields of a workflow file that the web app reads. All other fields pass through unchanged. */

export type Position = { x: number; y: number };

export type NodeDefinition = {
  id: string;
  type: string;
  label?: string;
  notes?: string;
  position?: Position;
  [field: string]: unknown;
};

export type EdgeDefinition = {
  source: string;
  target: string;
  condition?: string | boolean | number | null;
  [field: string]: unknown;
};

export type Definition = {
  name?: string;
  nodes?: NodeDefinition[];
  edges?: EdgeDefinition[];
  viewport?: Position & { zoom: number };
  [field: string]: unknown;
};

/** The sections in which a workflow defines entries of its own, beside those of the library. */
export const INLINE_SECTIONS = ["agents", "prompts", "tools"];
