# An agent with an HTTP tool, a map of prompts and a condition. It suits even a very small model.
name: triage
description: Finds out who wrote, classifies each of their messages, and escalates if one is urgent.
variables: {crm: "http://127.0.0.1:8081"}
input_schema:
  type: object
  required: [customer_id, messages]
  properties:
    customer_id: {type: string}
    messages: {type: array, items: {type: string}}
  examples:
    - customer_id: "42"
      messages:
        - I was charged twice for December.
        - Can I change the logo on my invoices?
        - Thanks for the quick help last week.
agents:
  researcher:
    description: Says who a customer is.
    tools: [find_customer]
    require_tool: true
    temperature: 0
    max_tokens: 200
tools:
  find_customer:
    kind: http
    description: Look a customer up by id.
    input_schema: {type: object, properties: {id: {type: string, enum: ["42", "7"]}}, required: [id]}
    url: "{{ vars.crm }}/customers/{{ input.id }}"
nodes:
  - {id: start, type: trigger}
  - id: customer
    type: agent
    agent: researcher
    message: "Call the tool find_customer. Who is customer {{ input.customer_id }}?"
  - id: classify
    type: map
    items: $.input.messages
    each:
      type: prompt
      message: "Classify this message: {{ item }}"
      temperature: 0
      max_tokens: 100
      output_schema:
        type: object
        properties:
          topic: {enum: [billing, technical, other]}
          urgent: {type: boolean}
        required: [topic, urgent]
        additionalProperties: false
  - {id: any_urgent, type: condition, when: "size($.input.classify[?@.urgent == true]) > 0"}
  - {id: escalate, type: output, value: {queue: urgent, customer: $.input.customer, messages: $.input.classify}}
  - {id: file, type: output, value: {queue: normal, customer: $.input.customer, messages: $.input.classify}}
edges:
  - {source: start, target: customer}
  - {source: start, target: classify}
  - {source: customer, target: any_urgent}
  - {source: classify, target: any_urgent}
  - {source: any_urgent, target: escalate, condition: true}
  - {source: any_urgent, target: file, condition: false}
