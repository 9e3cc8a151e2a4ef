workflow: ../index-the-manual.yaml
input: {documents: [{name: note.md, text: Hello}]}
tools:
  store: {when: {name: note.md}, output: {name: note.md, status: indexed, passages: 1}}
cases:
  - name: adds each document
    expect:
      output: [{name: note.md, status: indexed, passages: 1}]
