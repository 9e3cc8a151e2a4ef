# A form: an employee uploads a sheet of expenses, explains any large ones, and downloads the claim.
#
#   dagwright publish expenses.yaml    # the form's address is on the workflow's Triggers page
#
# The sheet needs the columns "date", "category" and "amount".
name: expenses
description: Totals a sheet of expenses by category, and asks its sender about the large ones.
variables:
  large: 250
input_schema:
  type: object
  required: [name, sheet]
  properties:
    name: {type: string, title: Your name, maxLength: 100}
    sheet:
      type: object
      format: file
      description: CSV or Excel, with the columns Date, Category and Amount.
nodes:
  - id: start
    type: trigger
    starts_on:
      - kind: form
        title: Claim your expenses
        introduction: Upload your expenses, and get a claim to **sign and hand in**.
  - id: rows
    type: read_file
    file: $.input.sheet
    as: rows
    types: {date: text, category: text, amount: number}
  - id: unreadable
    type: output
    fail:
      code: unreadable_sheet
      message: "The sheet cannot be read. {{ nodes.rows.error.message }}"
  - id: totals
    type: code
    code: |
      from collections import defaultdict
      from decimal import Decimal

      def main(input):
          sums = defaultdict(Decimal)
          for row in input["rows"]:
              sums[row["category"] or "Other"] += Decimal(str(row["amount"] or 0))
          return {
              "by_category": [{"category": name, "amount": float(sums[name])} for name in sorted(sums)],
              "total": float(sum(sums.values())),
              "large": sum((row["amount"] or 0) > input["large"] for row in input["rows"]),
          }
  - {id: has_large, type: condition, when: $.input.large > 0}
  - id: explain
    type: decision
    by: sender
    question: "Expenses over {{ vars.large }} need a reason, and you have {{ input.large }}."
    outcomes: [continue]
    fields:
      type: object
      required: [reason]
      properties:
        reason: {type: string, title: "What were they for?"}
    deadline_seconds: 604800
  - id: claim
    type: write_file
    name: claim.xlsx
    value:
      Claim:
        - name: $.run.input.name
          total: $.nodes.totals.output.total
          reason: $.nodes.explain.output.fields.reason ?? ""
      Expenses: $.nodes.rows.output
  - id: done
    type: output
    value:
      total: $.nodes.totals.output.total
      by_category: $.nodes.totals.output.by_category
      claim: $.input
edges:
  - {source: start, target: rows}
  - {source: rows, target: unreadable, condition: error}
  - {source: rows, target: totals, data_mapping: {rows: $.output, large: $.vars.large}}
  - {source: totals, target: has_large}
  - {source: has_large, target: explain, condition: "true"}
  - {source: has_large, target: claim, condition: "false"}
  - {source: explain, target: claim, condition: continue}
  - {source: claim, target: done}
