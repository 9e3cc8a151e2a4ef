format: 1
name: support-desk
variables: {shop: "http://127.0.0.1:8081"}
input_schema: {type: object, required: [text, orders]}
agents:
  clerk: {instructions: Propose a refund or a reply., tools: [order]}
prompts:
  gist: {message: "In one line: {{ input.text }}"}
tools:
  order:
    kind: http
    input_schema: {type: object, properties: {id: {type: string}}, required: [id]}
    url: "{{ vars.shop }}/orders/{{ input.id }}"
    query: $.input.query ?? {}
  refund: {kind: workflow, workflow: refund}
nodes:
  - {id: start, type: trigger, starts_on: [{kind: manual}], position: {x: 0, y: 0}}
  - {id: gist, type: prompt, prompt: gist, set: {gist: $.output}}
  - {id: any, type: condition, when: "size($.run.input.orders) > 0"}
  - {id: orders, type: map, items: $.run.input.orders, each: {type: tool, tool: order, max_attempts: 3}}
  - {id: none, type: transform, value: []}
  - {id: facts, type: merge}
  - {id: proposal, type: agent, agent: clerk, message: "{{ vars.gist }} {{ input }}"}
  - {id: review, type: decision, question: "{{ input }}", outcomes: [yes, no], deadline_seconds: 3600}
  - {id: pause, type: wait, seconds: 60}
  - {id: pay, type: tool, tool: refund, required_sources: [review]}
  - {id: survey, type: workflow, workflow: survey}
  - {id: done, type: output, include: [proposal, pay]}
  - {id: refused, type: output, fail: {code: refused, message: Nobody agreed.}}
edges:
  - {source: start, target: gist}
  - {source: gist, target: any}
  - {source: any, target: orders, condition: true}
  - {source: any, target: none, condition: "false"}
  - {source: orders, target: facts}
  - {source: none, target: facts}
  - {source: facts, target: proposal}
  - {source: proposal, target: review}
  - {source: proposal, target: pay, data_mapping: {reason: $.output}}
  - {source: review, target: pay, condition: yes}
  - {source: review, target: refused, condition: no}
  - {source: review, target: refused, condition: timeout}
  - {source: pay, target: pause}
  - {source: pause, target: survey, template_format: json, data_mapping_template: '{"about": "{{ vars.gist }}"}'}
  - {source: survey, target: done}
