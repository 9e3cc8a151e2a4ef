workflow: ../panel.yaml
input: {proposal: Open the bakery on Sundays.}
replies:
  - {when: Sum up the chat., output: {verdict: try}}
  - {when: "It is your turn, optimist.", output: {stance: for, reason: Nobody else is open.}}
  - {when: "It is your turn, sceptic.", output: {stance: against, reason: Wages are higher.}}
  - {when: "Who speaks first?", output: optimist}
  - {when: Wages are higher., output: END}
  - {when: "Who speaks next?", output: sceptic}
cases:
  - name: hears both advisers before the moderator ends the chat
    expect:
      output:
        summary: {verdict: try}
        transcript:
          - {$contains: {agent: optimist}}
          - {$contains: {agent: sceptic}}

  - name: stops after three rounds if the moderator does not end it
    replies:
      - {when: "Who speaks next?", output: optimist}
    expect:
      output:
        summary: {verdict: try}
        transcript: [&optimist {$contains: {agent: optimist}}, *optimist, *optimist]
