# With scripted replies in place of a stand-in, the loop inside the state machine really runs.
workflow: ../writer-critic.yaml
input: {subject: The bakery now opens on Sundays.}
replies:
  - {when: "Write an announcement: The bakery now opens on Sundays.", text: We open on Sundays.}
  - {when: "Follow this advice: Give the hours.", text: We open on Sundays from 8 to 12.}
  - {when: from 8 to 12, output: {advice: Clear., verdict: accept}}
  - {when: Judge this announcement, output: {advice: Give the hours., verdict: revise}}
cases:
  - name: publishes the text that the critic accepted
    answers: {polish: publish}
    expect:
      output: {text: We open on Sundays from 8 to 12., approved_by: tester}

  - name: publishes the text as a person edited it
    answers:
      polish: {outcome: publish, by: Ada, fields: {text: Open on Sundays from 8 to noon.}}
    expect:
      output: {text: Open on Sundays from 8 to noon., approved_by: Ada}

  - name: sends a person's comment back to the writer
    replies:
      - {when: "Follow this advice: Mention the coffee.", text: Coffee and bread on Sundays from 8 to 12.}
    answers:
      polish:
        - {outcome: rewrite, comment: Mention the coffee.}
        - publish
    expect:
      output: {$contains: {text: Coffee and bread on Sundays from 8 to 12.}}

  - name: asks a person when the critic is never content
    replies:
      - {when: Judge this announcement, output: {advice: Give the hours., verdict: revise}}
    answers: {polish: publish}
    expect:
      steps:
        polish: {assigned: {$contains: {advice: Give the hours.}}}
