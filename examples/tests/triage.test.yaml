workflow: ../triage.yaml
input:
  customer_id: "42"
  messages: [Thanks for the help., I was charged twice.]
stand_ins:
  customer: {output: Example Bakery}
  "classify[*]": {output: {topic: other, urgent: false}}
cases:
  - name: files messages of which none is urgent
    expect:
      path: [start, customer, classify, any_urgent, file]
      output: {$contains: {queue: normal, customer: Example Bakery}}

  - name: escalates if one message is urgent
    stand_ins:
      "classify[1]": {output: {topic: billing, urgent: true}}
    expect:
      path: [start, customer, classify, any_urgent, escalate]
      steps:
        "classify[1]": {input: I was charged twice.}
      output:
        queue: urgent
        customer: Example Bakery
        messages: [{topic: other, urgent: false}, {topic: billing, urgent: true}]
