# What stands above `cases` holds for each of them.
workflow: ../intake.yaml
input: {text: I was charged twice for December., customer_id: "42"}
stand_ins:
  summary: {output: The customer was charged twice.}
  advice: {output: Refund the second charge.}
tools:
  find_customer: {when: {id: "42"}, output: {name: Example Bakery}}
cases:
  - name: gives the advice once it is approved
    answers: {review: approve}
    expect:
      path: [start, summary, crm, advice, both, review, done]
      steps:
        crm: {input: {id: "42"}}
      output: {advice: Refund the second charge.}

  - name: gives the reason for a rejection
    answers:
      review: {outcome: reject, comment: Ask for the invoice first.}
    expect:
      path: [start, summary, crm, advice, both, review, rejected]
      output: {reason: Ask for the invoice first.}

  - name: gives no advice without a person
    expect:
      status: waiting
      steps:
        review: {status: waiting}

  - name: tries the customer records again when they are down
    tools:
      find_customer:
        - {times: 2, error: {code: http_error, status: 503}}
        - {output: {name: Example Bakery}}
    answers: {review: approve}
    expect:
      steps:
        crm: {attempts: 3, output: {name: Example Bakery}}
