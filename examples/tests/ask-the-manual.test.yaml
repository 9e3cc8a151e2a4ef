workflow: ../ask-the-manual.yaml
input: {text: "How do I back up a home?"}
tools:
  manual:
    when: {query: "How do I back up a home?"}
    output: {items: [{number: 1, text: Run dagwright backup., document: backups.md, page: null, score: 1}]}
cases:
  - name: searches for the question, and replies with the agent's answer
    stand_ins: {answer: {output: "Run dagwright backup [1]."}}
    expect:
      path: [start, search, answer, done]
      output: "Run dagwright backup [1]."
