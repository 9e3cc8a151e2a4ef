workflow: ../connected/digest.yaml
tools:
  open_tickets:
    output: [{id: 1, title: The login fails}, {id: 2, title: A typo}]
cases:
  - name: mails a summary of the new tickets
    replies:
      - {when: "- #1 The login fails", text: Fix the login first.}
    expect:
      steps:
        mail: {output: {$contains: {subject: "New tickets: 2", text: Fix the login first.}}}
      output: {covered: [1, 2]}

  - name: stays quiet when every ticket was seen before
    stand_ins: {new: {output: []}}
    expect:
      path: [start, tickets, new, any, quiet]
