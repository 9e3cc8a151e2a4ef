# A loop: a writer and a critic take turns, then a person edits the text in the decision's form.
name: writer-critic
description: Rewrites an announcement until a critic accepts it, then lets a person edit the final text.
variables: {draft: "", advice: ""}
input_schema:
  type: object
  required: [subject]
  properties: {subject: {type: string}}
  examples:
    - {subject: The bakery now opens on Sundays.}
agents:
  writer: {instructions: "You write announcements of two sentences at most.", max_tokens: 300}
  critic:
    instructions: Accept an announcement only if it is clear and tells the reader what to do.
    max_tokens: 300
    output_schema:
      type: object
      properties:
        advice: {type: string}
        verdict: {enum: [accept, revise]}
      required: [advice, verdict]
      additionalProperties: false
nodes:
  - {id: start, type: trigger}
  - id: polish
    type: state_machine
    initial: write
    states:
      write:
        do:
          type: agent
          agent: writer
          message: |-
            {% if vars.draft == "" %}Write an announcement: {{ run.input.subject }}
            {%- else %}Rewrite this announcement: {{ vars.draft }}
            Follow this advice: {{ vars.advice }}{% endif %}
          set: {draft: $.output}
        transitions: [{to: critique}]
      critique:
        do:
          type: agent
          agent: critic
          message: "Judge this announcement: {{ input }}"
          set: {advice: $.output.advice}
        transitions:
          - {when: "$.output.verdict == 'accept' || $.visits.write >= 3", to: edit}
          - {to: write}
      edit:
        do:
          type: decision
          question: "Publish this? The critic said: {{ vars.advice }}"
          outcomes: [publish, rewrite]
          fields:
            type: object
            properties: {text: {type: string, title: Announcement}}
            required: [text]
          values: {text: $.vars.draft}
          set: {draft: $.output.fields.text, advice: "{{ output.comment | default: vars.advice }}"}
        transitions:
          - {when: "$.output.outcome == 'publish'", to: published}
          - {to: write}
      published: {final: true}
  - {id: done, type: output, value: {text: $.input.fields.text, approved_by: $.input.by.name}}
edges:
  - {source: start, target: polish}
  - {source: polish, target: done}
