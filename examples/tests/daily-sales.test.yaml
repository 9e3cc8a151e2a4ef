workflow: ../connected/daily-sales.yaml
cases:
  - name: skips weekends and holidays
    input: {scheduled_at: "2027-01-05T00:00:00+00:00"}
    tools:
      read_orders: {output: [{day: "2027-01-04", region: north, amount: 19.99}]}
      save_totals: {output: [{affected_rows: 7}]}
    expect:
      output:
        days: ["2026-12-23", "2026-12-24", "2026-12-28", "2026-12-29", "2026-12-30", "2026-12-31", "2027-01-04"]
        saved: 7
