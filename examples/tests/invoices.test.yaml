workflow: ../connected/invoices.yaml
input: {from: supplier@example.com, subject: Invoice 12, attachments: []}
stand_ins:
  invoice: {output: {number: "12", order: A7, total: 800}}
cases:
  - name: accepts a small invoice that agrees with its order
    tools: {find_order: {when: {order: A7}, output: {total: 800}}}
    expect:
      path: [start, invoice, order, needs_approval, accepted, done]

  - name: asks a person about an invoice above its order, and passes the reason on
    tools: {find_order: {output: {total: 700}}}
    answers:
      approval: {outcome: reject, comment: The order was for 700.}
    expect:
      steps:
        accepted: {status: skipped}
        rejected: {output: {$contains: {text: Invoice 12 is not accepted. The order was for 700.}}}

  - name: tells the sender of an order that does not exist
    tools: {find_order: {error: {code: http_error, status: 404}, retryable: false}}
    expect:
      path: [start, invoice, order, is_missing, unknown, done]
