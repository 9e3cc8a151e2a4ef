# Run them all: dagwright test examples
workflow: ../hello.yaml
cases:
  - name: greets each name in order
    input: {names: [Ada, Lin]}
    expect: {output: ["Hello, Ada!", "Hello, Lin!"]}
  - name: greets the world if no name is given
    expect: {output: ["Hello, world!"]}
  - name: refuses names that are not a list
    input: {names: Ada}
    expect:
      error: {node: greet, code: not_a_list}
