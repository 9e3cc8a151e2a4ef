/**
 * The review of a home on hold: every run, trigger and grant that a release would resume, each with a button
 * to stop it first.
 */

import { Alert, Button, Stack, Table, Text, Title } from "@mantine/core";
import { modals } from "@mantine/modals";
import { IconPlayerPause, IconPlayerPlay } from "@tabler/icons-react";
import { useInfiniteQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";

import { api, body, type Schemas } from "@/api/client";
import { useMe } from "@/api/permissions";
import { askToConfirm, DialogForm } from "@/parts/dialogs";
import { Empty, Loaded } from "@/parts/Loaded";
import { Listing, Page, ShowMore } from "@/parts/Page";
import { StatusBadge } from "@/parts/statuses";
import { Ago } from "@/parts/time";
import { RunLink } from "@/runs/parts";
import { shortId } from "@/runs/words";

type Review = Schemas["HoldReview"];

export function HoldPage() {
  const query = useInfiniteQuery({
    queryKey: ["hold", "review"],
    queryFn: ({ pageParam }) => body(api.GET("/api/hold", { params: { query: { after: pageParam } } })),
    initialPageParam: "",
    getNextPageParam: (page) => page.next_after,
  });
  return (
    <Loaded query={query}>
      {({ pages: [review], pages }) =>
        review?.on_hold ? (
          <Page title="On hold" actions={<Button onClick={() => askToRelease(review)}>Release</Button>}>
            <Alert color="yellow" icon={<IconPlayerPause aria-hidden />}>
              {review.message}
            </Alert>
            <Runs runs={pages.flatMap((page) => page.runs)} count={review.open_run_count} />
            <ShowMore query={query} />
            <Triggers triggers={review.triggers} />
            <Keys keys={review.keys} />
            <Entitlements entitlements={review.entitlements} />
            <Origins origins={review.origins} />
          </Page>
        ) : (
          <Empty Icon={IconPlayerPlay} title="This home is not on hold">
            Its runs, triggers and keys work.
          </Empty>
        )
      }
    </Loaded>
  );
}

function askToRelease(review: Review): void {
  modals.open({
    title: "Release this home?",
    children: (
      <DialogForm verb="Release" send={() => api.POST("/api/hold/release")} invalidates={["hold"]}>
        <Text size="sm">
          All that is listed goes on at once. Open runs: {review.open_run_count}. Triggers:{" "}
          {review.triggers.length}. Keys and members: {review.keys.length}. Entitlements:{" "}
          {review.entitlements.length}. Secrets' origins: {review.origins.length}.
        </Text>
      </DialogForm>
    ),
  });
}

function Runs({ runs, count }: { runs: Review["runs"]; count: number }) {
  const own = useMe().organisation;
  return (
    <Section
      title="Open runs"
      count={count}
      advice="Cancel each whose remaining steps were already done. A step on a branch that is not taken will be skipped."
      columns={["Run", "Status", "Created", "Yet to do"]}
    >
      {runs.map(({ id, organisation, workflow, status, created_at, parent_id, pending }) => (
        <Row
          key={id}
          organisation={organisation}
          verb="Cancel run"
          name={`${workflow} ${shortId(id)}`}
          consequence="It ends with its child runs, and makes no further call."
          send={(headers) => api.POST("/api/runs/{id}/cancel", { params: { path: { id } }, headers })}
          cells={[
            <>
              {workflow} {organisation === own ? <RunLink id={id} /> : shortId(id)}
              {parent_id && `, a child of ${shortId(parent_id)}`}
            </>,
            <StatusBadge key="status" status={status} />,
            <Ago key="created" at={created_at} />,
            <Pending key="pending" steps={pending} />,
          ]}
        />
      ))}
    </Section>
  );
}

function Pending({ steps }: { steps: Schemas["PendingStep"][] | null }) {
  if (steps === null) return "Unknown: its workflow is sealed or cannot be loaded";
  if (steps.length === 0) return "No step with an effect";
  return steps.map(({ node, uses }) => (
    <div key={node}>
      <b>{node}</b>: {uses.join(", ")}
    </div>
  ));
}

function Triggers({ triggers }: Pick<Review, "triggers">) {
  return (
    <Section
      title="Triggers that are on"
      count={triggers.length}
      advice="To skip the ticks, mail and events that one has missed, switch it off here and then on again."
      columns={["Workflow", "Trigger", "On release"]}
    >
      {triggers.map(({ id, organisation, workflow, name, on_release }) => (
        <Row
          key={id}
          organisation={organisation}
          verb="Switch off"
          name={`${workflow} ${name}`}
          consequence="It starts no run until it is switched on again, among its workflow's triggers."
          send={(headers) =>
            api.PUT("/api/workflows/{name}/triggers/{id}", {
              params: { path: { name: workflow, id } },
              body: { enabled: false },
              headers,
            })
          }
          cells={[workflow, name, on_release]}
        />
      ))}
    </Section>
  );
}

function Keys({ keys }: Pick<Review, "keys">) {
  return (
    <Section
      title="Keys and members"
      count={keys.length}
      advice="A key or password that was replaced since is the old one again. That goes for your own key too."
      columns={["Name", "Kind", "Rights"]}
    >
      {keys.map(({ organisation, name, role, capabilities }) => (
        <Row
          key={`${organisation}/${name}`}
          organisation={organisation}
          verb={role ? "Remove" : "Revoke"}
          name={name}
          consequence="It is not let in, and the runs and triggers that act as it fail."
          send={(headers) =>
            api.DELETE(role ? "/api/members/{name}" : "/api/keys/{name}", {
              params: { path: { name } },
              headers,
            })
          }
          cells={[name, role ? "member" : "key", role ?? capabilities.join(", ")]}
        />
      ))}
    </Section>
  );
}

function Entitlements({ entitlements }: Pick<Review, "entitlements">) {
  return (
    <Section
      title="Entitlements"
      count={entitlements.length}
      advice="Each lets a subscriber run a publication."
      columns={["Publication", "Subscriber", "Expires"]}
    >
      {entitlements.map(({ organisation, publication, subscriber, expires_at }) => (
        <Row
          key={`${organisation}/${publication}/${subscriber}`}
          organisation={organisation}
          verb="Revoke"
          name={`${publication} for ${subscriber}`}
          consequence="The subscriber's copies of it stop running."
          send={(headers) =>
            api.DELETE("/api/publications/{name}/entitlements/{organisation}", {
              params: { path: { name: publication, organisation: subscriber } },
              headers,
            })
          }
          cells={[publication, subscriber, expires_at ? <Ago key="expires" at={expires_at} /> : "never"]}
        />
      ))}
    </Section>
  );
}

function Origins({ origins }: Pick<Review, "origins">) {
  return (
    <Section
      title="Where secrets may go"
      count={origins.length}
      advice="An approval that was taken back since holds again, and a secret that was replaced has its old value."
      columns={["Secret", "May go to", "From"]}
    >
      {origins.map(({ organisation, secret, to, only_for }) => (
        <Row
          key={`${organisation}/${secret}/${to}/${only_for}`}
          organisation={organisation}
          verb="Revoke"
          name={`${secret} to ${to}`}
          consequence="Calls that would send the secret there fail."
          send={(headers) =>
            api.DELETE("/api/secret-origins", {
              params: { query: { secret, to, only_for: only_for ?? undefined } },
              headers,
            })
          }
          cells={[secret, to, only_for ? `the copy ${only_for}` : "every workflow"]}
        />
      ))}
    </Section>
  );
}

type SectionProps = { title: string; count: number; advice: string; columns: string[]; children: ReactNode };

function Section({ title, count, advice, columns, children }: SectionProps) {
  return (
    <Stack gap={4} mt="sm">
      <Title order={2} fz={16}>
        {title} ({count})
      </Title>
      <Text size="sm" c="dimmed">
        {count ? advice : "None."}
      </Text>
      {count > 0 && (
        <Listing label={title} columns={["Organisation", ...columns]} hasActions>
          {children}
        </Listing>
      )}
    </Stack>
  );
}

type RowProps = {
  organisation: string;
  cells: ReactNode[];
  verb: string;
  name: string;
  consequence: string;
  /** The headers make the operator act in the row's organisation. */
  send: (headers: Record<string, string>) => Promise<unknown>;
};

function Row({ organisation, cells, verb, name, consequence, send }: RowProps) {
  const stop = () => send({ "Dagwright-Organisation": organisation });
  return (
    <Table.Tr>
      {[organisation, ...cells].map((cell, column) => (
        <Table.Td key={column}>{cell}</Table.Td>
      ))}
      <Table.Td>
        <Button
          size="compact-xs"
          variant="subtle"
          color="red"
          aria-label={`${verb} ${name}`}
          onClick={() => askToConfirm({ verb, name, consequence, send: stop, invalidates: ["hold"] })}
        >
          {verb}
        </Button>
      </Table.Td>
    </Table.Tr>
  );
}
