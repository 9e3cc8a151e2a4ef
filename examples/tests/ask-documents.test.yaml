workflow: ../connected/ask-documents.yaml
input: {question: "How much leave do I get?"}
tools:
  handbook:
    when: {query: "How much leave do I get?"}
    output: {items: [{number: 1, text: Leave is thirty days., document: leave.md, page: null, score: 1}]}
cases:
  - name: returns the answer with the passages that were found
    stand_ins: {answer: {output: "Thirty days [1]."}}
    expect:
      output:
        answer: "Thirty days [1]."
        passages: [{number: 1, text: Leave is thirty days., document: leave.md, page: null, score: 1}]
