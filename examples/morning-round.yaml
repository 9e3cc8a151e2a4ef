# A map of child runs. `dagwright run` finds the child in triage.yaml, beside this file.
name: morning-round
description: Waits a moment, then triages each customer's messages in a run of its own.
input_schema:
  type: object
  required: [customers]
  examples:
    - customers:
        - {customer_id: "42", messages: [I was charged twice for December.]}
        - {customer_id: "7", messages: [Where do I find my invoices?]}
nodes:
  - {id: start, type: trigger}
  - {id: pause, type: wait, seconds: 2}
  - {id: triage, type: map, items: $.input.customers, each: {type: workflow, workflow: triage}}
  - {id: done, type: output, value: "$.input[*].queue"}
edges:
  - {source: start, target: pause}
  - {source: pause, target: triage}
  - {source: triage, target: done}
