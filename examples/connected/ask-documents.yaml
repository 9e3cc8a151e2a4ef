# Answers from the knowledge base "handbook". See docs/how-to/answer-from-documents.md.
# dagwright run examples/connected/ask-documents.yaml --input '{"question": "How much leave do I get?"}'
name: ask-documents
description: Answers a question from the handbook, and says which passages the model was given.
input_schema:
  type: object
  properties: {question: {type: string}}
  required: [question]
tools:
  handbook: {kind: knowledge, base: handbook, limit: 3}
nodes:
  - {id: start, type: trigger}
  - {id: search, type: tool, tool: handbook}
  - id: answer
    type: prompt
    temperature: 0
    max_tokens: 200
    message: |
      {% for passage in input.items %}[{{ passage.number }}] {{ passage.text }}

      {% endfor %}Answer in one sentence, from those passages alone, and cite them as in [1]. {{ run.input.question }}
  - id: done
    type: output
    value: {answer: $.input, passages: $.nodes.search.output.items}
edges:
  - {source: start, target: search, data_mapping: {query: $.run.input.question}}
  - {source: search, target: answer}
  - {source: answer, target: done}
