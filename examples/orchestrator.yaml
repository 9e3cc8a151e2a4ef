# No nodes and no edges: one agent decides whom to ask and what to call.
name: orchestrator
description: A support lead decides on a complaint, with two specialists and the customer records at hand.
mode: orchestrator
variables: {crm: "http://127.0.0.1:8081"}
input_schema:
  type: object
  required: [complaint]
  properties: {complaint: {type: string}}
  examples:
    - {complaint: Customer 42 paid twice.}
orchestrator:
  agent: lead
  require_tool: true
  # The first two sentences are for a very small model. Leave them out for one that can plan.
  goal: "Call the tool delegate_to_billing. Reply with <tool_call>. Complaint: {{ input.complaint }}"
  participants: [billing, support]
  tools: [find_customer]
  max_steps: 6
  budget_tokens: 20000
agents:
  lead:
    description: Settles a complaint.
    temperature: 0
    max_tokens: 200
  billing:
    description: Knows about charges and refunds.
    temperature: 0
    max_tokens: 50
    output_schema: {type: string, enum: [A refund is due., No refund is due.]}
  support:
    description: Judges how urgent a complaint is.
    temperature: 0
    max_tokens: 50
    output_schema: {type: string, enum: [This is urgent., This can wait.]}
tools:
  find_customer:
    kind: http
    description: Look a customer up by id.
    input_schema: {type: object, properties: {id: {type: string, enum: ["42", "7"]}}, required: [id]}
    url: "{{ vars.crm }}/customers/{{ input.id }}"
