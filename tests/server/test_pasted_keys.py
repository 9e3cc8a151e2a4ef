"""A key that is pasted where a secret's name belongs is neither kept nor shown."""

import json
import sqlite3
from contextlib import closing

import pytest

from agent_nodes.errors import StepError
from agent_nodes.fields import looks_like_a_key
from agent_runtime.engine.intake import choose_version
from agent_runtime.engine.models import find_model
from agent_runtime.engine.settings import Settings
from agent_runtime.services.app import open_app
from resources.store import locks
from resources.store.credentials import reveal
from resources.store.library import find_entry, put_entry
from tests.promises.stored_home import ENCRYPTION_KEY, HOMES, unpack
from tests.support.building import call, chain
from tests.support.migrating import apply_migration

KEY = "sk-proj-Zx81mQ0vT3"
HEX = "9f2c47ab03de51c8b6a7e90d14f3c2b5"


def signed_with(secret):
    workflow = chain()
    workflow["nodes"][0]["starts_on"] = [{"kind": "webhook", "signature": {"secret": secret}}]
    return workflow


def test_keys_are_told_from_names():
    keys = [
        KEY,
        HEX,
        "sk-1234",
        "whsec_abc",
        "31871234-7120-4460-8115-900123744a13",
        "qhzkwmvbtrnx4plfjdsgcyeuaoiwkzmr",
        "AIzaSyDq8Rk2mVx7LpT0wBn4",
        "3f8e1c9a-7b2d-4e60-a1f5-9c0d2b7e4a13",
    ]
    names = [
        "OPENAI_API_KEY",
        "myOpenAiApiKeyV2",
        "s3_eu_west_1_key_v2",
        "gpt4o-key-2027",
        "ключ",
        "sk_token",
    ]

    assert [text for text in keys + names if looks_like_a_key(text)] == keys


@pytest.mark.parametrize("pasted", [KEY, HEX, KEY + "x" * 160, "Zx81+mQ0/vT3==", f"Bearer {HEX}"])
def test_a_pasted_key_is_refused_without_being_repeated(server, pasted):
    refusals = [
        server.http.put("/api/models/pasted", json={"model": "openai:gpt-5", "api_key_secret": pasted}),
        server.http.put("/api/workflows/pasted", json=signed_with(pasted)),
    ]

    for refusal in refusals:
        assert refusal.status_code == 422
        assert "Store the value as a secret" in refusal.text
        assert pasted[:12] not in refusal.text
    assert {server.http.get(f"/api/{kind}/pasted").status_code for kind in ("models", "workflows")} == {404}


def test_a_key_that_a_tool_reads_as_a_secret_is_refused_too(server):
    tool = {"kind": "http", "url": "http://127.0.0.1/", "headers": {"X-Key": f"{{{{ secrets['{KEY}'] }}}}"}}

    for refusal in (
        server.http.put("/api/tools/pasted", json=tool),
        server.http.put("/api/workflows/pasted", json=chain(call("use", "own"), tools={"own": tool})),
    ):
        assert (refusal.status_code, KEY in refusal.text) == (422, False)


def test_a_secret_may_be_named_before_it_is_set_and_by_any_name_once_it_is(server):
    server.http.put("/api/secrets/sk-team", json={"value": KEY}).raise_for_status()

    for name in ("not_set_yet", "sk-team"):
        model = {"model": "openai:gpt-5", "api_key_secret": name}
        assert server.http.put("/api/models/named", json=model).is_success
        assert server.http.put("/api/workflows/named", json=signed_with(name)).is_success


def test_a_new_secret_is_not_named_by_a_key(server):
    for name, value in {KEY * 3: "openai", HEX: HEX}.items():
        refusal = server.http.put(f"/api/secrets/{name}", json={"value": value})
        assert (refusal.json()["error"]["code"], name in refusal.text) == ("invalid_name", False)

    assert server.http.put(f"/api/secrets/tenant-{HEX}", json={"value": KEY}).is_success


def test_the_command_line_refuses_a_pasted_key(dagwright, tmp_path):
    file = tmp_path / "model.yaml"
    file.write_text(f"model: openai:gpt-5\napi_key_secret: {KEY}\n")

    done = dagwright("library", "put", "model", "pasted", file)

    assert done.returncode != 0
    assert "looks like a key" in " ".join(done.stderr.split())
    assert KEY not in done.stdout + done.stderr


def test_an_upgraded_home_has_lost_its_pasted_keys_and_nothing_else(tmp_path):
    unpack(HOMES / "0.1.0", tmp_path)
    error = {
        "code": "missing_secret",
        "message": f'There is no secret "{KEY}". Set it with: dagwright secrets set {KEY}',
    }
    with closing(sqlite3.connect(tmp_path / "dagwright.db")) as old, old:
        for name, secret in {"pasted": KEY, "early": "not_set_yet", "sound": "token"}.items():
            model = json.dumps({"model": "openai:gpt-5", "api_key_secret": secret})
            old.execute("INSERT INTO library VALUES (1, 'model', ?, ?, 0)", [name, model])
        tool = json.dumps({"kind": "http", "url": "http://127.0.0.1/", "headers": {"X-Key": HEX}})
        old.execute("INSERT INTO library VALUES (1, 'tool', 'literal', ?, 0)", [tool])
        signed = f'{{"kind":"webhook","signature":{{"scheme":"github","secret":"{HEX}"}}}}'
        old.execute("""UPDATE versions SET document = replace(document, '{"kind":"webhook"}', ?)""", [signed])
        text = json.dumps(f"signature:\n  secret: '{HEX}'\n")
        old.execute("INSERT INTO drafts VALUES (1, 'other', 'r', NULL, 1, 0, ?)", [text])
        for table in ("runs", "steps"):
            assert old.execute(f"UPDATE {table} SET error = ?", [json.dumps(error)]).rowcount

    with open_app(Settings(home=tmp_path, encryption_key=ENCRYPTION_KEY)) as app:
        assert ("secret", "pasted_key_1") in choose_version(app, 1, "hooked").workflow.links
        assert find_model(app, 1, "sound")[0].api_key_secret == "token"
        for model, secret in {"pasted": "pasted_key_2", "early": "not_set_yet"}.items():
            with pytest.raises(StepError, match=f'There is no secret "{secret}"'):
                find_model(app, 1, model)
        with app.store.read() as db, pytest.raises(StepError) as missing:
            reveal(db, app.cipher, 1, [KEY])

    assert (missing.value.code, KEY in missing.value.message) == ("missing_secret", False)
    with closing(sqlite3.connect(tmp_path / "dagwright.db")) as new:
        everything = "".join(new.iterdump())
    assert (everything.count(KEY), everything.count(HEX), tool in everything) == (0, 1, True)


@pytest.mark.databases("postgresql")
def test_the_migration_removes_them_on_postgresql_too(home):
    def migrate(db):
        put_entry(db, 1, "model", "pasted", {"model": "openai:gpt-5", "api_key_secret": KEY}, 0)
        apply_migration(db, "0016_pasted_keys")
        return find_entry(db, 1, "model", "pasted")

    assert home.app.store.write(migrate, locks.INSTALLATION)["api_key_secret"] == "pasted_key_1"
