# Each night: total the orders of the last seven working days, and write the totals back to PostgreSQL.
#
# docs/how-to/query-a-database.md has the two tables. Then:
#
#   dagwright connections put shop shop.yaml    # kind: database
#   dagwright publish daily-sales.yaml
name: daily-sales
description: Totals each region's orders for the last seven working days, and flags the weak days.
variables:
  timezone: Europe/Amsterdam
  holidays: ["2026-12-25", "2027-01-01"]
tools:
  read_orders:
    kind: sql
    connection: shop
    query: |
      SELECT day, region, amount
      FROM orders, CAST(placed_at AT TIME ZONE :timezone AS date) AS day
      WHERE day IN (:days)
    parameters: {days: $.input, timezone: $.vars.timezone}
  save_totals:
    kind: sql
    connection: shop
    query: |
      INSERT INTO daily_sales (day, region, orders, total, is_weak)
      VALUES (:day, :region, :orders, :total, :is_weak)
      ON CONFLICT (day, region) DO UPDATE
      SET orders = excluded.orders, total = excluded.total, is_weak = excluded.is_weak
    writes: true
    # Writing the same totals twice does no harm, so the call may be repeated after a crash.
    idempotent: true
nodes:
  - id: start
    type: trigger
    starts_on: [{kind: cron, cron: "0 1 * * *", timezone: Europe/Amsterdam}]
  - id: days
    type: code
    code: |
      from datetime import datetime, timedelta, timezone
      from zoneinfo import ZoneInfo

      def main(input):
          now = datetime.fromisoformat(input["due"]) if input["due"] else datetime.now(timezone.utc)
          day, days = now.astimezone(ZoneInfo(input["timezone"])).date(), []
          while len(days) < 7:
              day -= timedelta(days=1)
              if day.weekday() < 5 and day.isoformat() not in input["holidays"]:
                  days.append(day)
          return sorted(days)
  - {id: orders, type: tool, tool: read_orders, max_attempts: 3}
  - id: totals
    type: code
    code: |
      from decimal import Decimal

      def main(input):
          regions = {}
          for order in input["orders"]:
              by_day = regions.setdefault(order["region"], {day: [] for day in input["days"]})
              by_day[order["day"]].append(Decimal(str(order["amount"])))
          rows = []
          for region, by_day in regions.items():
              average = sum(sum(amounts) for amounts in by_day.values()) / len(by_day)
              for day, amounts in by_day.items():
                  row = {"day": day, "region": region, "orders": len(amounts), "total": sum(amounts)}
                  rows.append(row | {"is_weak": row["total"] < average / 2})
          return rows
  - {id: save, type: tool, tool: save_totals, max_attempts: 3}
  - {id: done, type: output, value: {days: $.nodes.days.output, saved: "$.input[0].affected_rows ?? 0"}}
edges:
  - source: start
    target: days
    data_mapping: {due: "$.output.scheduled_at ?? null", timezone: $.vars.timezone, holidays: $.vars.holidays}
  - {source: days, target: orders}
  - {source: orders, target: totals, data_mapping: {orders: $.output, days: $.nodes.days.output}}
  - {source: totals, target: save}
  - {source: save, target: done}
