# A Telegram support bot. It remembers each chat, answers its messages in order, and hands refunds
# over to a person, who decides by button.
#
# It needs a connection named support_bot (docs/reference/telegram.md), and your staff's chat id in `staff_chat`.
name: support-bot
description: Answers customers on Telegram, and asks a person about refunds.
variables: {staff_chat: -1001234567890}
# Give the server a model (docs/reference/models.md), then: dagwright publish support-bot.yaml
# While a person decides, that customer's later messages wait. Other customers' do not.
concurrency: {key: $.input.chat_id, on_busy: queue}
agents:
  supporter:
    instructions: >-
      You answer a shop's customers, briefly and in their language. You cannot grant a refund:
      if one is asked for, say that a colleague will decide, and set hand_over.
    output_schema:
      type: object
      properties:
        reply: {type: string, description: "What to tell the customer, in Markdown."}
        hand_over: {type: boolean}
      required: [reply, hand_over]
      additionalProperties: false
nodes:
  - id: start
    type: trigger
    starts_on:
      - {kind: telegram, connection: support_bot, when: "$.input.chat_id > 0 && $.input.text != ''"}
  - id: answer
    type: agent
    agent: supporter
    message: "{{ input.text }}"
    thread: "support-{{ input.chat_id }}"
    max_attempts: 3
  - {id: reply, type: send, text: "{{ input.reply }}", format: markdown, max_attempts: 3}
  - {id: needs_person, type: condition, when: $.nodes.answer.output.hand_over}
  - id: review
    type: decision
    question: "Refund for {{ run.input.from.first_name }}? They wrote: {{ run.input.text }}"
    outcomes: [refund, decline]
    deadline_seconds: 3600
    on_deadline: timeout
    notify:
      - {connection: support_bot, to: $.vars.staff_chat, every_seconds: 900}
  - id: verdict
    type: transform
    value: >-
      {% case nodes.review.output.outcome %}{% when "refund" %}A colleague has approved your refund.
      {%- when "decline" %}A colleague has looked at it, and we cannot refund this.
      {%- else %}No colleague is available now. Please ask again later.{% endcase %}
  # The agent would otherwise not know what the customer was told.
  - {id: remember, type: thread, op: append, role: assistant, thread: "support-{{ run.input.chat_id }}"}
  - {id: tell, type: send, max_attempts: 3}
  - {id: answered, type: output, value: {reply: $.nodes.answer.output.reply}}
  - {id: handed_over, type: output, value: {outcome: $.nodes.review.output.outcome}}
edges:
  - {source: start, target: answer}
  - {source: answer, target: reply}
  - {source: reply, target: needs_person}
  - {source: needs_person, target: answered, condition: false}
  - {source: needs_person, target: review, condition: true}
  - {source: review, target: verdict, condition: refund}
  - {source: review, target: verdict, condition: decline}
  - {source: review, target: verdict, condition: timeout}
  - {source: verdict, target: remember}
  - {source: remember, target: tell}
  - {source: tell, target: handed_over}
