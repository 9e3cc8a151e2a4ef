/** The dialog that creates a knowledge base or changes its settings. */

import { Select, TextInput } from "@mantine/core";
import { modals } from "@mantine/modals";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";

import { api, body, type Schemas } from "@/api/client";
import { DialogForm } from "@/parts/dialogs";

type Base = Schemas["KnowledgeBase"];

const LANGUAGE_NAMES = new Intl.DisplayNames("en", { type: "language", fallback: "none" });
const LETTERS = "abcdefghijklmnopqrstuvwxyz".split("");

/** The languages that the browser knows by a current two-letter code. */
function languages() {
  return LETTERS.flatMap((first) => LETTERS.map((second) => first + second))
    .filter((code) => Intl.getCanonicalLocales(code)[0] === code)
    .flatMap((value) => {
      const label = LANGUAGE_NAMES.of(value);
      return label ? [{ value, label }] : [];
    })
    .toSorted((a, b) => a.label.localeCompare(b.label));
}

export function searchMethod({ language, embedding_model }: Base): string {
  const keywords = `${LANGUAGE_NAMES.of(language) ?? language} keywords`;
  return embedding_model ? `${keywords}, and meaning by ${embedding_model}` : keywords;
}

type Props = { base: Base | null; onDone?: (name: string) => unknown };

function SettingsForm({ base, onDone }: Props) {
  const [name, setName] = useState(base?.name ?? "");
  const [description, setDescription] = useState(base?.description ?? "");
  const [language, setLanguage] = useState(base?.language ?? "en");
  const [model, setModel] = useState(base?.embedding_model ?? null);
  const [choices] = useState(languages);
  const { data: models = [] } = useQuery({
    queryKey: ["models", "names"],
    queryFn: () => body(api.GET("/api/models")),
    select: (page) => page.items.map((item) => item.name),
  });
  const send = () =>
    body(
      api.PUT("/api/knowledge/{name}", {
        params: { path: { name: name.trim() }, header: base ? {} : { "if-none-match": "*" } },
        body: { description: description || null, language, embedding_model: model },
      }),
    );
  return (
    <DialogForm
      verb={base ? "Save" : "Create"}
      send={send}
      invalidates={["knowledge"]}
      onDone={(saved) => onDone?.(saved.name)}
    >
      {!base && (
        <TextInput
          label="Name"
          required
          data-autofocus
          value={name}
          onChange={(event) => setName(event.currentTarget.value)}
        />
      )}
      <TextInput
        label="Description"
        value={description}
        onChange={(event) => setDescription(event.currentTarget.value)}
      />
      <Select
        label="Language"
        description="Of most of its documents. It lets a word match its other forms."
        searchable
        allowDeselect={false}
        data={choices}
        value={language}
        onChange={(value) => value && setLanguage(value)}
      />
      <Select
        label="Embedding model"
        description={`Also finds passages that say it in other words. Add one under Settings, Models.${base ? " Changing it or the language indexes every document again." : ""}`}
        placeholder="None: keywords only"
        clearable
        data={[...new Set([...models, ...(model ? [model] : [])])]}
        value={model}
        onChange={setModel}
      />
    </DialogForm>
  );
}

export function openSettings(base: Props["base"], onDone?: Props["onDone"]): void {
  modals.open({
    title: base ? "Settings" : "New knowledge base",
    children: <SettingsForm base={base} onDone={onDone} />,
  });
}
