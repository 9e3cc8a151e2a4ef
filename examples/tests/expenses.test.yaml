workflow: ../connected/expenses.yaml
input:
  name: Ada
  sheet: {file: "0", name: expenses.csv, content_type: text/csv, size: 1}
cases:
  - name: asks nothing about small expenses
    stand_ins:
      rows:
        output:
          - {date: "2027-01-04", category: Meals, amount: 10.1}
          - {date: "2027-01-05", category: Meals, amount: 20.2}
    expect:
      steps: {explain: {status: skipped}}
      output: {$contains: {total: 30.3}}

  - name: asks the sender about a large expense
    stand_ins:
      rows: {output: [{date: "2027-01-04", category: Travel, amount: 480}]}
    answers:
      explain: {outcome: continue, fields: {reason: A flight}}
    expect:
      path: [start, rows, totals, has_large, explain, claim, done]
