# Needs no model and no network: dagwright run examples/hello.yaml --input '{"names": ["Ada", "Lin"]}'
name: hello
description: Greets each name.
nodes:
  - {id: start, type: trigger}
  - id: greet
    type: map
    items: '$.input.names ?? ["world"]'
    each: {type: transform, value: "Hello, {{ item }}!"}
  - {id: done, type: output}
edges:
  - {source: start, target: greet}
  - {source: greet, target: done}
