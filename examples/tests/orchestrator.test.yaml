# A reply is chosen by the last message, which after tool calls is the last call's result.
workflow: ../orchestrator.yaml
input: {complaint: Customer 42 paid twice.}
tools:
  find_customer: {when: {id: "42"}, output: {name: Example Bakery, open_invoices: 1}}
replies:
  - when: Customer 42 paid twice.
    tool_calls:
      - {tool: delegate_to_support, input: {task: "How urgent is a double payment?"}}
      - {tool: find_customer, input: {id: "42"}}
  - {when: How urgent is, output: This is urgent.}
  - when: Example Bakery
    tool_calls: [{tool: delegate_to_billing, input: {task: "Is a refund due?"}}]
  - {when: Is a refund due, output: A refund is due.}
  - {when: A refund is due., text: Refund the second payment today.}
cases:
  - name: looks the customer up, asks both specialists and refunds
    expect:
      output:
        result: Refund the second payment today.
        delegations:
          - {agent: support, task: "How urgent is a double payment?", result: This is urgent.}
          - {agent: billing, task: "Is a refund due?", result: A refund is due.}

  - name: stops a lead that never decides
    replies:
      - tool_calls: [{tool: find_customer, input: {id: "42"}}]
    expect:
      error: {code: too_many_steps}
