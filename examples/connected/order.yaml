# A shop posts a signed order. The run asks a payment API to charge it, and waits for that API's callback.
#
# Put your own addresses in `variables`. Then:
#
#   dagwright secrets set shop_webhook    # as the shop gives it: whsec_ and base64
#   dagwright secrets set payments_key
#   dagwright publish order.yaml
#   dagwright triggers order          # shows the address to give to the shop
name: order
description: Charges each order that the shop sends, and ships it once it is paid.
variables:
  payments: https://payments.example.com
  shop: https://shop.example.com
tools:
  charge:
    kind: http
    method: POST
    url: "{{ vars.payments }}/charges"
    headers: {Authorization: "Bearer {{ secrets.payments_key }}"}
    body_format: form
    body:
      reference: $.input.id
      amount: $.input.total_cents
      currency: $.input.currency
      notify_url: "{{ run.callback_url }}/payment"
    # The API charges once for each Idempotency-Key, so a call that a crash cut off may be repeated.
    idempotent: true
  ship:
    kind: http
    method: POST
    url: "{{ vars.shop }}/orders/{{ input.order }}/shipments"
nodes:
  - id: start
    type: trigger
    starts_on:
      - kind: webhook
        signature: {scheme: standard_webhooks, secret: shop_webhook}
        when: $.input.body.type == 'order.created'
        dedupe_key: $.input.body.data.id
  - {id: charge, type: tool, tool: charge, max_attempts: 3}
  - {id: payment, type: wait, event: payment, deadline_seconds: 3600}
  - {id: is_paid, type: condition, when: "$.input.status == 'paid'"}
  - {id: ship, type: tool, tool: ship}
  - {id: shipped, type: output, value: {order: $.run.input.body.data.id, status: shipped}}
  - {id: declined, type: output, value: {order: $.run.input.body.data.id, status: declined}}
  - id: unanswered
    type: output
    fail: {code: no_payment, message: "Nothing was heard of order {{ run.input.body.data.id }} for an hour."}
edges:
  - {source: start, target: charge, data_mapping: $.output.body.data}
  - {source: charge, target: payment}
  - {source: payment, target: is_paid}
  - {source: payment, target: unanswered, condition: timeout}
  - source: is_paid
    target: ship
    condition: true
    data_mapping: {order: $.run.input.body.data.id, charge: $.nodes.charge.output.id}
  - {source: is_paid, target: declined, condition: false}
  - {source: ship, target: shipped}
