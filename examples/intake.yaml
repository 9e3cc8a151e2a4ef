# Summarise a message, look the customer up while an agent drafts advice, then ask a person.
name: intake
description: Drafts advice on a customer's message, and waits for a person to approve it.
variables: {crm: "http://127.0.0.1:8081"}
input_schema:
  type: object
  required: [text, customer_id]
  examples:
    - {text: "I was charged twice for December. Please refund one.", customer_id: "42"}
agents:
  adviser: {instructions: "Advise briefly.", tools: [find_customer]}
tools:
  find_customer:
    kind: http
    description: Look a customer up by id.
    input_schema: {type: object, properties: {id: {type: string}}, required: [id]}
    url: "{{ vars.crm }}/customers/{{ input.id }}"
nodes:
  - {id: start, type: trigger}
  - {id: summary, type: prompt, message: "Summarise: {{ input.text }}"}
  - {id: crm, type: tool, tool: find_customer, max_attempts: 3}
  - {id: advice, type: agent, agent: adviser, message: "Advise on: {{ input }}"}
  - {id: both, type: merge}
  - {id: review, type: decision, question: "{{ input.advice }}", outcomes: [approve, reject]}
  - {id: done, type: output, value: {advice: $.nodes.advice.output}}
  - {id: rejected, type: output, value: {reason: $.input.comment}}
edges:
  - {source: start, target: summary}
  - {source: summary, target: crm, data_mapping: {id: $.run.input.customer_id}}
  - {source: summary, target: advice}
  - {source: crm, target: both}
  - {source: advice, target: both}
  - {source: both, target: review}
  - {source: review, target: done, condition: approve}
  - {source: review, target: rejected, condition: reject}
