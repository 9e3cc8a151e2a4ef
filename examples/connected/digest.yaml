# Each night: page through a tracker's open tickets, summarise the new ones, and mail the summary.
#
# Put your own addresses in `variables`, and give the server a model (docs/reference/models.md). Then:
#
#   dagwright connections put tracker tracker.yaml    # kind: api
#   dagwright connections put office office.yaml      # kind: mailbox
#   dagwright publish digest.yaml
name: digest
description: Mails a summary of the tickets that no earlier digest has covered.
variables:
  readers: team@example.com
# Two runs at once would both find the same tickets new.
concurrency: {key: digest, on_busy: queue}
tools:
  open_tickets:
    kind: http
    connection: tracker
    url: /tickets
    query: {status: open}
    paginate: {items: $.body.tickets, next: $.body.next_cursor, param: cursor}
nodes:
  - id: start
    type: trigger
    starts_on: [{kind: cron, cron: "30 2 * * *", timezone: Europe/Amsterdam}]
  - {id: tickets, type: tool, tool: open_tickets, max_attempts: 3}
  # If the model or the mail fails, these tickets are still new tomorrow.
  - {id: new, type: state, op: unseen, key: tickets}
  - {id: any, type: condition, when: "size($.input) > 0"}
  - id: summary
    type: prompt
    instructions: Summarise these new tickets for the team, in Markdown. Put what is urgent first.
    message: |
      {% for ticket in input %}- #{{ ticket.id }} {{ ticket.title }}
      {% endfor %}
    max_attempts: 3
  - id: mail
    type: send
    connection: office
    to: $.vars.readers
    subject: "New tickets: {{ nodes.new.output | size }}"
    format: markdown
  - {id: mailed, type: output, value: {covered: "$.nodes.new.output[*].id"}}
  - {id: quiet, type: output, value: {covered: []}}
edges:
  - {source: start, target: tickets}
  - {source: tickets, target: new}
  - {source: new, target: any}
  - {source: any, target: summary, condition: true}
  - {source: any, target: quiet, condition: false}
  - {source: summary, target: mail}
  - {source: mail, target: mailed}
