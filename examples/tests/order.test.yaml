workflow: ../connected/order.yaml
input:
  body: {type: order.created, data: {id: A7, total_cents: 1250, currency: EUR}}
tools:
  charge: {when: {id: A7}, output: {id: ch_1}}
  ship: {when: {order: A7, charge: ch_1}, output: {}}
cases:
  - name: ships an order that was paid
    stand_ins: {payment: {output: {status: paid}}}
    expect:
      path: [start, charge, payment, is_paid, ship, shipped]

  - name: does not ship an order that was declined
    stand_ins: {payment: {output: {status: declined}}}
    expect:
      steps: {ship: {status: skipped}}
      output: {order: A7, status: declined}

  - name: fails after an hour without word of the payment
    expect:
      error: {node: unanswered, code: no_payment}
