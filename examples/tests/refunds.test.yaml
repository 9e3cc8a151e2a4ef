workflow: ../connected/refunds.yaml
input: {message: Order A7 arrived broken.}
replies:
  - {when: broken, tool_calls: [{tool: refund, input: {order: A7, amount: 150}}]}
  - {when: rejected, text: We cannot refund this order.}
  - {when: deadline_passed, text: We are still looking into it.}
  - {when: re_1, text: Your refund is on its way.}
cases:
  - name: refunds a small amount without asking
    input: {message: Order B2 is scratched.}
    replies:
      - {when: scratched, tool_calls: [{tool: refund, input: {order: B2, amount: 100}}]}
    tools: {refund: {when: {amount: 100}, output: {id: re_1}}}
    expect: {output: Your refund is on its way.}

  - name: refunds the amount that the approver chose
    answers: {support: {outcome: approve, fields: {amount: 120}}}
    tools: {refund: {when: {order: A7, amount: 120}, output: {id: re_1}}}
    expect: {output: Your refund is on its way.}

  - name: asks about each refund of one turn
    input: {message: Orders B2 and C3 are lost.}
    replies:
      - when: lost
        tool_calls:
          - {tool: refund, input: {order: B2, amount: 200}}
          - {tool: refund, input: {order: C3, amount: 300}}
    answers: {support: [reject, approve]}
    tools: {refund: {when: {order: C3}, output: {id: re_1}}}
    expect: {output: Your refund is on its way.}

  - name: tells the agent of a rejection
    answers: {support: {outcome: reject, comment: It was refunded last week.}}
    expect: {output: We cannot refund this order.}

  - name: refunds nothing when nobody answers
    answers: {support: {let_deadline_pass: true}}
    expect: {output: We are still looking into it.}
