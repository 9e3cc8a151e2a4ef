/** The marketplace's actions and their dialogs: publish, withdraw, approve, detach and remove. */

import { ActionIcon, Checkbox, Menu, NativeSelect, Text, Textarea, Title } from "@mantine/core";
import { modals } from "@mantine/modals";
import { IconDots, IconShieldCheck, IconTrash, IconUnlink } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useNavigate } from "react-router";

import { api, body } from "@/api/client";
import { useMay } from "@/api/permissions";
import { askToConfirm, DialogForm } from "@/parts/dialogs";

import { Approvals, mergeDestinations, Needs, withoutSecrets } from "./needs";
import { type Copy, INVALIDATES, marketplaceQueries, type Publication, type Terms } from "./queries";

function ApprovalForm({ copy, update }: { copy: Copy; update?: Copy["update"] }) {
  const { release, needs } = update ?? copy;
  const [approve, setApprove] = useState(
    mergeDestinations(copy.approved, withoutSecrets(update?.widens?.destinations ?? [])),
  );
  const send = () =>
    api.PUT("/api/copies/{name}/approval", {
      params: { path: { name: copy.name } },
      body: { release, approve },
    });
  return (
    <DialogForm send={send} invalidates={INVALIDATES} verb={update ? "Approve and update" : "Save"}>
      {update?.notes && <Text size="sm">{update.notes}</Text>}
      {update?.widens && (
        <div>
          <Title order={3} fz="sm">
            What it newly needs
          </Title>
          <Needs needs={update.widens} />
        </div>
      )}
      <Approvals asked={needs.destinations} value={approve} onChange={setApprove} />
    </DialogForm>
  );
}

const OPEN: Terms = { sealed: false, allows_detach: false, needs_entitlement: false };

function PublishForm({ workflow = "" }: { workflow?: string }) {
  const navigate = useNavigate();
  const workflows = useQuery({
    queryKey: ["workflows", "to publish"],
    queryFn: async () => (await body(api.GET("/api/workflows"))).items,
  });
  const copies = useQuery(marketplaceQueries.copies).data?.filter((copy) => copy.status !== "detached");
  const [name, setName] = useState(workflow);
  const [notes, setNotes] = useState("");
  const [chosen, setChosen] = useState<Partial<Terms>>({});
  const before = useQuery(marketplaceQueries.publications).data?.find((each) => each.name === name);
  const terms = { ...(before ?? OPEN), ...chosen };
  const isFixed = Boolean(before?.copies);
  const own = workflows.data?.filter((each) => each.published && !copies?.some((c) => c.name === each.name));

  const checkbox = (term: keyof Terms, label: string, description: string, excludedBy?: keyof Terms) => (
    <Checkbox
      label={label}
      description={description}
      checked={terms[term]}
      disabled={isFixed || (excludedBy && terms[excludedBy])}
      onChange={({ target }) => setChosen({ ...chosen, [term]: target.checked })}
    />
  );
  return (
    <DialogForm
      verb="Publish"
      invalidates={INVALIDATES}
      send={() =>
        api.PUT("/api/publications/{name}", { params: { path: { name } }, body: { ...chosen, notes } })
      }
      onDone={() => navigate("/marketplace/published")}
    >
      <NativeSelect
        label="Workflow"
        description="Its published version goes out with its agents, prompts, tools and children. No secret does."
        required
        data-autofocus
        data={[{ value: "", label: "Choose one" }, ...(own?.map((each) => each.name) ?? [])]}
        error={workflows.error?.message}
        value={name}
        onChange={(event) => {
          setName(event.currentTarget.value);
          setChosen({});
        }}
      />
      {checkbox(
        "sealed",
        "Sealed",
        "Subscribers see each step's values, but no definition or prompt.",
        "allows_detach",
      )}
      {checkbox("allows_detach", "Allow detaching", "A subscriber may make their copy their own.", "sealed")}
      {checkbox("needs_entitlement", "Needs an entitlement", "Only organisations that you name may run it.")}
      {isFixed && (
        <Text size="xs" c="dimmed">
          These terms hold for as long as copies are linked to it.
        </Text>
      )}
      <Textarea
        label="Release notes"
        rows={3}
        value={notes}
        onChange={(event) => setNotes(event.currentTarget.value)}
      />
    </DialogForm>
  );
}

const named = (name: string) => ({ params: { path: { name } } });

function confirm(verb: string, name: string, consequence: string, send: () => Promise<unknown>): void {
  askToConfirm({ verb, name, consequence, send, invalidates: INVALIDATES });
}

export function askToPublish(workflow?: string): void {
  modals.open({ title: "Publish to the marketplace", children: <PublishForm workflow={workflow} /> });
}

export function askToApprove(copy: Copy, update?: Copy["update"]): void {
  modals.open({
    title: update ? `Update ${copy.name} to release ${update.release}` : `Where ${copy.name} may call`,
    children: <ApprovalForm copy={copy} update={update} />,
  });
}

function askToDetach({ name }: Copy): void {
  const consequence = "It becomes your own to edit, with its child workflows, and gets no more updates.";
  confirm("Detach", name, consequence, () => api.POST("/api/copies/{name}/detach", named(name)));
}

function askToRemove({ name }: Copy): void {
  const consequence = "Its triggers stop and its open runs fail. Its past runs stay.";
  confirm("Remove", name, consequence, () => api.DELETE("/api/copies/{name}", named(name)));
}

export function askToWithdraw({ name, allows_detach, needs_entitlement }: Publication): void {
  const consequence = allows_detach
    ? "Each copy becomes its subscriber's own."
    : needs_entitlement
      ? "Every subscription lapses, until you publish it again."
      : "Each copy disappears for good, and its open runs fail.";
  confirm("Withdraw", name, `Nobody can install it any more. ${consequence}`, () =>
    api.DELETE("/api/publications/{name}", named(name)),
  );
}

export function CopyMenu({ copy }: { copy: Copy }) {
  if (!useMay()("workflows")) return null;
  return (
    <Menu position="bottom-end" width={220}>
      <Menu.Target>
        <ActionIcon variant="subtle" color="gray" size={30} aria-label={`More about ${copy.name}`}>
          <IconDots size={16} />
        </ActionIcon>
      </Menu.Target>
      <Menu.Dropdown>
        {copy.status !== "withdrawn" && (
          <Menu.Item leftSection={<IconShieldCheck size={16} />} onClick={() => askToApprove(copy)}>
            Where it may call
          </Menu.Item>
        )}
        {copy.status === "linked" && copy.allows_detach && (
          <Menu.Item leftSection={<IconUnlink size={16} />} onClick={() => askToDetach(copy)}>
            Detach
          </Menu.Item>
        )}
        {copy.status !== "detached" && (
          <Menu.Item color="red" leftSection={<IconTrash size={16} />} onClick={() => askToRemove(copy)}>
            Remove
          </Menu.Item>
        )}
      </Menu.Dropdown>
    </Menu>
  );
}
