# Adds documents to the knowledge base "manual". `dagwright demo` runs it with the pages that have changed.
name: index-the-manual
description: Adds or replaces documents in the knowledge base that ask-the-manual searches.
input_schema:
  type: object
  properties: {documents: {type: array, items: {type: object}}}
  required: [documents]
  examples: [{documents: [{name: note.md, text: "Our own server is called **orchard**."}]}]
tools:
  store: {kind: knowledge, base: manual, action: put}
nodes:
  - {id: start, type: trigger}
  - id: index
    type: map
    items: $.input.documents
    concurrency: 1
    each: {type: tool, tool: store}
  - {id: done, type: output}
edges:
  - {source: start, target: index}
  - {source: index, target: done}
