# In a test, a `send` outputs its message and sends nothing.
workflow: ../connected/support-bot.yaml
input: {chat_id: 5, from: {first_name: Ada}, text: I want my money back.}
replies:
  - {when: money back, output: {reply: A colleague will decide., hand_over: true}}
  - output: {reply: We open at 8., hand_over: false}
cases:
  - name: answers a question by itself
    input: {chat_id: 5, from: {first_name: Ada}, text: "When do you open?"}
    expect:
      path: [start, answer, reply, needs_person, answered]
      output: {reply: We open at 8.}

  - name: tells the customer what a person decided
    answers: {review: refund}
    expect:
      steps:
        tell: {output: {$contains: {text: A colleague has approved your refund.}}}

  - name: tells the customer when nobody decides in time
    answers: {review: {let_deadline_pass: true}}
    expect:
      steps:
        tell: {output: {$contains: {text: {$contains: No colleague is available}}}}
      output: {outcome: timeout}
