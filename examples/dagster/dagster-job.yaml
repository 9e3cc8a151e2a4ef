# Launches a job of your own Dagster deployment at most once, and waits for its end. See docs/reference/dagster.md.
name: dagster-job
description: Runs a Dagster job, and gives its run's id.
variables: {dagster: "http://127.0.0.1:3001", every_seconds: 30}
input_schema:
  type: object
  properties:
    location: {type: string, description: The name of the code location.}
    job: {type: string}
    config: {type: object, description: The run config.}
    key: {type: string, description: "Runs with one key share one Dagster run. By default, this run's id."}
  required: [location, job]
# Two runs with one key would otherwise both find no Dagster run, and both launch.
concurrency: {key: "{{ input.key | default: run.id }}"}

tools:
  find_run:
    kind: http
    method: POST
    idempotent: true
    url: "{{ vars.dagster }}/graphql"
    body:
      query: |
        query($tag: ExecutionTag!) {
          runsOrError(filter: {tags: [$tag]}, limit: 1) { ... on Runs { results { runId status } } }
        }
      variables: {tag: $.nodes.tag.output}
  launch_run:
    kind: http
    method: POST
    url: "{{ vars.dagster }}/graphql"
    body:
      query: |
        mutation($params: ExecutionParams!) {
          launchRun(executionParams: $params) {
            __typename
            ... on Error { message }
            ... on RunConfigValidationInvalid { errors { message } }
          }
        }
      variables:
        params:
          selector:
            repositoryLocationName: $.run.input.location
            repositoryName: __repository__
            jobName: $.run.input.job
          runConfigData: $.run.input.config ?? {}
          executionMetadata: {tags: [$.nodes.tag.output]}

nodes:
  - {id: start, type: trigger}
  - {id: tag, type: transform, value: {key: dagwright/key, value: "{{ input.key | default: run.id }}"}}
  - {id: earlier, type: tool, tool: find_run, max_attempts: 8}
  - {id: is_new, type: condition, when: size($.input.data.runsOrError.results) == 0}
  # One attempt only. If its reply is lost, the error edge leads on, and the run is found by its tag.
  - {id: launch, type: tool, tool: launch_run}
  - {id: accepted, type: condition, when: "$.input.data.launchRun.__typename == 'LaunchRunSuccess'"}
  - id: watch
    type: state_machine
    initial: look
    max_transitions: 2000
    states:
      look:
        do: {type: tool, tool: find_run, max_attempts: 10}
        transitions:
          - {when: "size($.output.data.runsOrError.results) == 0 && $.visits.look >= 10", to: end}
          - {when: "size($.output.data.runsOrError.results) == 0", to: pause}
          - {when: "$.output.data.runsOrError.results[0].status in ['SUCCESS', 'FAILURE', 'CANCELED']", to: end}
          - {to: pause}
      pause:
        do: {type: wait, seconds: $.vars.every_seconds}
        transitions: [{to: look}]
      end:
        do: {type: transform, value: '$.input.data.runsOrError.results[0] ?? {"status": "NOT_LAUNCHED"}'}
        final: true
  - {id: succeeded, type: condition, when: "$.input.status == 'SUCCESS'"}
  - {id: done, type: output, value: {run_id: $.input.runId}}
  - {id: failed, type: output, fail: {code: job_failed, message: "The job did not succeed: {{ input }}"}}
  - {id: refused, type: output, fail: {code: job_refused, message: "Dagster refused: {{ input.data.launchRun }}"}}

edges:
  - {source: start, target: tag}
  - {source: tag, target: earlier}
  - {source: earlier, target: is_new}
  - {source: is_new, target: launch, condition: true}
  - {source: is_new, target: watch, condition: false}
  - {source: launch, target: accepted}
  - {source: launch, target: watch, condition: error}
  - {source: accepted, target: watch, condition: true}
  - {source: accepted, target: refused, condition: false}
  - {source: watch, target: succeeded}
  - {source: succeeded, target: done, condition: true}
  - {source: succeeded, target: failed, condition: false}
