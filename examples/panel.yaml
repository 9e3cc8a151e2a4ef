# A moderated group chat. The closed schemas keep even a very small model brief; a larger one needs none.
name: panel
description: A moderator leads two advisers through a proposal, and a secretary records the verdict.
input_schema:
  type: object
  required: [proposal]
  properties: {proposal: {type: string}}
  examples:
    - {proposal: Open the bakery on Sundays.}
agents:
  optimist:
    description: Looks for what there is to gain.
    instructions: Say what there is to gain from the proposal.
    temperature: 0
    max_tokens: 200
    output_schema: &opinion
      type: object
      properties:
        stance: {enum: [for, against]}
        reason: {type: string, maxLength: 100}
      required: [stance, reason]
      additionalProperties: false
  sceptic:
    description: Looks for what could go wrong.
    instructions: Say what could go wrong with the proposal.
    temperature: 0
    max_tokens: 200
    output_schema: *opinion
  chair:
    instructions: Let each adviser speak, and end the chat when nothing new is said.
    temperature: 0
    max_tokens: 50
  secretary:
    instructions: Record what the panel concluded.
    temperature: 0
    max_tokens: 50
    output_schema:
      type: object
      properties: {verdict: {enum: [adopt, try, drop]}}
      required: [verdict]
      additionalProperties: false
nodes:
  - {id: start, type: trigger}
  - id: discuss
    type: group_chat
    participants: [optimist, sceptic]
    message: "The proposal: {{ input.proposal }}"
    speaker_selection: moderator
    moderator: chair
    max_rounds: 3
    summary_agent: secretary
  - {id: done, type: output}
edges:
  - {source: start, target: discuss}
  - {source: discuss, target: done}
