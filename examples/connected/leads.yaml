# A sheet of leads arrives by email, or is picked in the Run dialog. Duplicates are dropped, each company is
# looked up at no more than 5 calls a second, and a model grades each lead. The sender gets back a workbook
# with a sheet for each region.
#
# Put your own API and domain in this file, and give the server a model (docs/reference/models.md). Then:
#
#   dagwright connections put sales mailbox.yaml     # see docs/reference/email.md
#   dagwright publish leads.yaml
name: leads
description: Enriches and grades a sheet of leads, and mails it back as Excel with a sheet for each region.
variables:
  companies: https://companies.example.com
input_schema:
  type: object
  required: [from, attachments]
  properties:
    from: {type: string, title: Send the result to}
    attachments: {type: array, title: Sheet, items: {type: object, format: file}}
tools:
  find_company:
    kind: http
    url: "{{ vars.companies }}/companies/{{ input.domain }}"
    rate_limit: {requests: 5, per_seconds: 1}
workflows:
  qualify:
    nodes:
      - {id: start, type: trigger}
      - {id: company, type: tool, tool: find_company, max_attempts: 3}
      - id: grade
        type: prompt
        message: |
          We sell payroll software to companies with 50 to 500 employees. Grade this lead.
          Job title: {{ run.input.title }}
          Company: {{ input.industry }}, {{ input.employees }} employees
        output_schema:
          type: object
          required: [grade]
          properties: {grade: {enum: [hot, warm, cold]}}
        max_attempts: 3
      - id: done
        type: output
        value:
          region: $.nodes.company.output.region
          employees: $.nodes.company.output.employees
          grade: $.input.grade
    edges:
      - {source: start, target: company}
      - {source: company, target: grade}
      - {source: grade, target: done}
nodes:
  - id: start
    type: trigger
    starts_on:
      - kind: email
        connection: sales
        # Anyone can forge "from", but the result then goes to that address and not to them.
        when: $.input.from matches '@example\.com$' && size($.input.attachments) > 0
  - id: sheet
    type: read_file
    # A mail's signature often comes with a logo.
    file: "$.input.attachments[?!match(@.content_type, 'image/.*')]"
    as: rows
    types: {name: text, email: text, title: text}
  - id: unique
    type: code
    code: |
      def main(input):
          leads = {}
          for index, row in enumerate(input):
              email = row["email"].lower()
              # Leads with no address are not duplicates of each other.
              leads.setdefault(email or index, {**row, "email": email, "domain": email.rpartition("@")[2]})
          return list(leads.values())
  - id: qualified
    type: map
    items: $.input
    concurrency: 10
    on_item_error: continue
    each: {type: workflow, workflow: qualify}
  - id: by_region
    type: code
    code: |
      def main(input):
          sheets = {}
          for lead, found in zip(input["leads"], input["found"]):
              if "error" in found:
                  sheets.setdefault("To check", []).append({**lead, "problem": found["error"]["message"]})
              else:
                  sheets.setdefault(found["region"], []).append({**lead, **found})
          return {name: sheets[name] for name in sorted(sheets)}
  - {id: workbook, type: write_file, name: leads-by-region.xlsx}
  - id: mail
    type: send
    connection: sales
    to: $.run.input.from
    subject: Your leads, by region
    text: "{{ nodes.unique.output | size }} different leads, from {{ nodes.sheet.output | size }} rows."
    attachments: $.input
  - {id: done, type: output, value: $.nodes.workbook.output}
edges:
  - {source: start, target: sheet}
  - {source: sheet, target: unique}
  - {source: unique, target: qualified}
  - {source: qualified, target: by_region, data_mapping: {leads: $.nodes.unique.output, found: $.nodes.qualified.output}}
  - {source: by_region, target: workbook}
  - {source: workbook, target: mail}
  - {source: mail, target: done}
