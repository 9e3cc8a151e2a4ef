# Needs no model. Once it is published, Dagster's Automation page lists its schedule and its sensor.
# To start it with an event, POST {"event": "visitor.arrived", "payload": {"name": "Ada"}} to /api/events.
name: front-desk
description: Does a round every five minutes, and welcomes each visitor who arrives.
nodes:
  - id: start
    type: trigger
    starts_on:
      - {kind: cron, cron: "*/5 * * * *"}
      - {kind: event, event: visitor.arrived}
  - {id: is_visitor, type: condition, when: "($.input.name ?? null) != null"}
  - {id: welcome, type: output, value: "Welcome, {{ input.name }}!"}
  - {id: round, type: output, value: All is quiet.}
edges:
  - {source: start, target: is_visitor}
  - {source: is_visitor, target: welcome, condition: true}
  - {source: is_visitor, target: round, condition: false}
