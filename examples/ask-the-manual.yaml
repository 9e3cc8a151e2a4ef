# A chat that answers from the knowledge base "manual", which `dagwright demo` fills.
name: ask-the-manual
description: A chat that answers from Dagwright's manual, with citations.
input_schema:
  type: object
  properties: {text: {type: string}}
  required: [text]
  examples: [{text: "How do I back up a home?"}]
tools:
  manual: {kind: knowledge, base: manual, limit: 4}
agents:
  guide:
    instructions: |
      Answer from these passages of Dagwright's manual, and cite each that you use, as in [1].
      If they do not hold the answer, say so.
      {% for passage in nodes.search.output.items %}
      [{{ passage.number }}] From {{ passage.document }}:
      {{ passage.text }}
      {% endfor %}
nodes:
  - id: start
    type: trigger
    starts_on:
      - {kind: chat, title: Ask the manual, greeting: "Ask about Dagwright. For example: *How do I back up a home?*"}
  - {id: search, type: tool, tool: manual}
  - {id: answer, type: agent, agent: guide, message: "A question about Dagwright: {{ run.input.text }}"}
  - {id: done, type: output}
edges:
  - {source: start, target: search, data_mapping: {query: $.run.input.text}}
  - {source: search, target: answer}
  - {source: answer, target: done}
