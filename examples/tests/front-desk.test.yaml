# A test supplies the input that the trigger would.
workflow: ../front-desk.yaml
cases:
  - name: welcomes a visitor
    input: {name: Ada}
    expect: {output: "Welcome, Ada!"}
  - name: does a round on a tick
    input: {scheduled_at: "2026-01-05T09:05:00+00:00"}
    expect: {output: All is quiet.}
