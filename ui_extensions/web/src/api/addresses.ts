/** The URL of each page. Names may contain any Unicode letter, so build links with these functions. */

const part = encodeURIComponent;

export const addresses = {
  workflow: (name: string) => `/workflows/${part(name)}`,
  privateChild: (name: string, child: string) => `/workflows/${part(name)}?child=${part(child)}`,
  versions: (name: string) => `/workflows/${part(name)}/versions`,
  version: (name: string, number: number) => `/workflows/${part(name)}/versions?version=${number}`,
  triggers: (name: string) => `/workflows/${part(name)}/triggers`,
  runsOf: (workflow: string) => `/runs?workflow=${part(workflow)}`,
  run: (id: string) => `/runs/${part(id)}`,
  decision: (id: string) => `/decisions/${part(id)}`,
  dagsterRun: (id: string) => `/dagster/runs/${part(id)}`,
  dagsterJob: (job: string) => `/dagster/locations/dagwright/jobs/${part(job)}`,
};
