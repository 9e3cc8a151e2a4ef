"""What Dagster's UI asks and does, through the same GraphQL."""

from tests.support.waiting import until

REPOSITORY = {"repositoryLocationName": "dagwright", "repositoryName": "__repository__"}
ENDED = ("SUCCESS", "FAILURE", "CANCELED")

JOB = """query($job: PipelineSelector!) { pipelineOrError(params: $job) { ... on Pipeline {
  solids { name definition { description } } presets { runConfigYaml }
  metadataEntries { label ... on IntMetadataEntry { intValue } } } } }"""
METADATA = """metadataEntries { label
  ... on TextMetadataEntry { value: text } ... on UrlMetadataEntry { value: url }
  ... on PipelineRunMetadataEntry { value: runId } ... on IntMetadataEntry { number: intValue } }"""
RUN = f"""query($id: ID!) {{ runOrError(runId: $id) {{ ... on Run {{
  status parentRunId rootRunId runConfig runConfigYaml stepKeysToExecute tags {{ key value }}
  stepStats {{ stepKey status attempts {{ startTime endTime }} }}
  eventConnection {{ events {{ __typename ... on MessageEvent {{ stepKey message }}
    ... on DisplayableEvent {{ {METADATA} }} ... on ExecutionStepFailureEvent {{ error {{ message stack }} }}
    ... on ExecutionStepUpForRetryEvent {{ error {{ message }} }}
  }} }} }} }} }}"""
LAUNCHED = """__typename ... on LaunchRunSuccess { run { id } } ... on Error { message }
  ... on PythonError { stack }"""


class DagsterUi:
    def __init__(self, server):
        self.server = server

    def job(self, name, version=1):
        """Return the job once it shows this version."""

        def shown():
            job = self.server.graphql(JOB, job=REPOSITORY | {"pipelineName": name})["pipelineOrError"]
            return (
                job if {"label": "version", "intValue": version} in job.get("metadataEntries", []) else None
            )

        return until(shown)

    def publish(self, definition, name):
        return self.job(name, self.server.publish(definition, name).version)

    def run(self, id):
        found = self.server.graphql(RUN, id=id)["runOrError"]
        return ShownRun(found) if found else None

    def ended(self, id):
        until(lambda: self.server.dagster_status(id) in ENDED)
        return self.run(id)

    def waiting(self, id):
        return until(lambda: (run := self.run(id)) and "dagwright/waiting_for" in run.tags and run)

    def launch(self, job, config, ops=None):
        return self._launch(job, {"resources": {"workflow": {"config": config}}}, ops)

    def launch_again(self, job, id):
        """Choose "Open in Launchpad" for the run, and launch the YAML that it shows."""
        return self._launch(job, self.ended(id).fields["runConfigYaml"])

    def _launch(self, job, config, ops=None):
        params = {"selector": REPOSITORY | {"jobName": job, "solidSelection": ops}, "runConfigData": config}
        query = f"mutation($p: ExecutionParams!) {{ launchRun(executionParams: $p) {{ {LAUNCHED} }} }}"
        return self.server.graphql(query, p=params)["launchRun"]

    def re_execute(self, id, strategy, tags=None):
        query = f"""mutation($p: ReexecutionParams) {{
          it: launchRunReexecution(reexecutionParams: $p) {{ {LAUNCHED} }} }}"""
        extra = [{"key": key, "value": value} for key, value in (tags or {}).items()]
        params = {"parentRunId": id, "strategy": strategy, "extraTags": extra}
        return self.server.graphql(query, p=params)["it"]

    def re_execute_steps(self, job, id, steps):
        params = {"selector": REPOSITORY | {"jobName": job}, "stepKeys": steps}
        params["executionMetadata"] = {"parentRunId": id, "rootRunId": id}
        query = f"""mutation($p: ExecutionParams) {{
          it: launchRunReexecution(executionParams: $p) {{ {LAUNCHED} }} }}"""
        return self.server.graphql(query, p=params)["it"]

    def terminate(self, id, policy="SAFE_TERMINATE"):
        query = """mutation($id: String!, $policy: TerminateRunPolicy) {
          terminateRun(runId: $id, terminatePolicy: $policy) { __typename } }"""
        return self.server.graphql(query, id=id, policy=policy)["terminateRun"]["__typename"]

    def settled(self, launched):
        """Return our document of a run that the UI has launched."""
        assert "run" in launched, launched
        return self.server.client.wait(launched["run"]["id"])


class ShownRun:
    def __init__(self, fields):
        self.fields = fields
        self.status = fields["status"]
        self.tags = {tag["key"]: tag["value"] for tag in fields["tags"]}
        self.steps = {step["stepKey"]: step["status"] for step in fields["stepStats"]}
        self.attempts = {step["stepKey"]: step["attempts"] for step in fields["stepStats"]}

    def events(self, step, kind):
        events = self.fields["eventConnection"]["events"]
        return [event for event in events if (event.get("stepKey"), event["__typename"]) == (step, kind)]

    def errors(self, step):
        """Return the error of each failed attempt, in order."""
        events = self.fields["eventConnection"]["events"]
        return [
            event["error"]["message"] for event in events if event.get("stepKey") == step and "error" in event
        ]

    def outputs(self, step):
        """Return each output that the step's log shows, in order."""
        events = self.events(step, "ExecutionStepOutputEvent")
        return [
            each["value"]
            for event in events
            for each in event["metadataEntries"]
            if each["label"] == "output"
        ]

    def metadata(self, step, kind="ExecutionStepOutputEvent"):
        entries = [entry for event in self.events(step, kind) for entry in event["metadataEntries"]]
        return {entry["label"]: entry.get("value", entry.get("number")) for entry in entries}
