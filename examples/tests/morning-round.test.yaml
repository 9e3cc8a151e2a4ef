# The child runs are real. "triage[0]/customer" is the step "customer" in the child of the first item.
name: puts each customer in a queue of their own
workflow: ../morning-round.yaml
input:
  customers:
    - {customer_id: "42", messages: [I was charged twice for December.]}
    - {customer_id: "7", messages: ["Where do I find my invoices?"]}
stand_ins:
  "triage[*]/customer": {output: A customer}
  "triage[*]/classify[*]": {output: {topic: other, urgent: false}}
  "triage[0]/classify[0]": {output: {topic: billing, urgent: true}}
expect:
  path: [start, pause, triage, done]
  steps:
    "triage[0]/escalate": {status: succeeded}
  output: [urgent, normal]
