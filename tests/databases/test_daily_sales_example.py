"""examples/connected/daily-sales.yaml, published and run by a builder of another organisation."""

import re
from decimal import Decimal
from pathlib import Path

from agent_runtime.services.connections import put_connection
from agent_runtime.services.organisations import (
    NewOrganisation,
    OrganisationChange,
    change_organisation,
    create_organisation,
    operator_key_in,
)
from agent_runtime.services.workflows.catalog import copy_example
from agent_runtime.services.workflows.drafts import Edit, open_draft, publish_draft
from definitions.reader import Source
from resources.access import ROLES
from tests.support.accounts import Account

ROOT = Path(__file__).parents[2]
TABLES = re.search(r"```sql\n(.*?)```", (ROOT / "docs/how-to/query-a-database.md").read_text(), re.DOTALL)[1]
# In Amsterdam, the first two orders are both on the 23rd.
ORDERS = """INSERT INTO orders (placed_at, region, amount) VALUES
    ('2026-12-22 23:30Z', 'north', 0.10), ('2026-12-23 12:00Z', 'north', 0.20),
    ('2027-01-04 12:00Z', 'north', 12345678901234567.89), ('2026-12-28 12:00Z', 'l''ouest', 5),
    ('2026-12-22 12:00Z', 'early', 1), ('2026-12-25 12:00Z', 'holiday', 1),
    ('2027-01-02 12:00Z', 'weekend', 1)"""
DAYS = ["2026-12-23", "2026-12-24", "2026-12-28", "2026-12-29", "2026-12-30", "2026-12-31", "2027-01-04"]
TONIGHT = {"scheduled_at": "2027-01-05T00:00:00+00:00"}


def test_the_last_seven_working_days_are_totalled_and_written_back(home, on_postgres, postgres):
    on_postgres.execute(TABLES)
    operator = home.key
    create_organisation(home.app, operator, NewOrganisation(name="acme"))
    admin = operator_key_in(home.app, operator, "acme")
    url = f"postgresql://reports:change-me@127.0.0.1:{postgres.port}/shop"
    put_connection(home.app, admin, "shop", Source.of({"kind": "database", "url": url}))
    home.key = Account(home, admin.organisation_id, capabilities=ROLES["builder"]).key
    copy_example(home.app, home.key, ROOT / "examples", "daily-sales", "sales")
    draft = open_draft(home.app, home.key, "sales")
    publish_draft(home.app, home.key, "sales", Edit(text=draft.text, revision=draft.revision))

    assert home.run("sales").error.code == "forbidden_address"
    change_organisation(home.app, operator, "acme", OrganisationChange(allowed_networks=["127.0.0.1"]))
    assert home.run("sales").output["saved"] == 0
    on_postgres.execute(ORDERS)
    for _ in range(2):
        assert home.run("sales", TONIGHT).output == {"days": DAYS, "saved": 14}

    saved = on_postgres.execute(
        "SELECT day::text, region, orders, total, is_weak FROM daily_sales ORDER BY 1"
    )
    assert len(saved) == 14
    assert [row for row in saved if row[2]] == [
        ("2026-12-23", "north", 2, Decimal("0.3"), True),
        ("2026-12-28", "l'ouest", 1, 5, False),
        ("2027-01-04", "north", 1, Decimal("12345678901234567.89"), False),
    ]
