# An agent answers a customer, and may refund their orders. Each refund over 100 waits for a person.
#
# Put your shop's address in `variables`. Then:
#
#   dagwright run refunds.yaml --input '{"message": "Both kettles of order A7 arrived broken."}'
name: refunds
description: Answers a customer and refunds their orders, with a person's approval for each refund over 100.
input_schema:
  type: object
  required: [message]
  properties: {message: {type: string}}
  examples: [{message: Both kettles of order A7 arrived broken.}]
variables:
  shop: https://shop.example.com
tools:
  find_order:
    kind: http
    description: Look up an order, with its items and what was paid.
    url: "{{ vars.shop }}/orders/{{ input.order }}"
    input_schema:
      type: object
      required: [order]
      properties: {order: {type: string}}
  refund:
    kind: http
    description: Pay money back for an order.
    method: POST
    url: "{{ vars.shop }}/refunds"
    input_schema:
      type: object
      required: [order, amount]
      properties:
        order: {type: string}
        amount: {type: number, exclusiveMinimum: 0}
      additionalProperties: false
    approval:
      when: $.input.amount > 100
      question: "Refund {{ input.amount }} for order {{ input.order }}?"
      # The approver may lower the amount. They cannot raise it, or pay it to another order.
      fields:
        properties:
          order: {readOnly: true}
          amount: {maximum: $.input.amount}
      deadline_seconds: 259200
agents:
  support:
    instructions: >-
      You answer a shop's customers. Look up each order before you refund it, and make one refund for each order.
      If a refund is rejected, do not try it again. Tell the customer exactly what was refunded.
    tools: [find_order, refund]
nodes:
  - {id: start, type: trigger}
  - {id: support, type: agent, agent: support, message: "{{ input.message }}"}
  - {id: reply, type: output}
edges:
  - {source: start, target: support}
  - {source: support, target: reply}
