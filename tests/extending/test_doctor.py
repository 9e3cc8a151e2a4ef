import json

import pytest
from cryptography.fernet import Fernet

from agent_runtime.services.maintenance import health_checks
from tests.cluster.machines import RedisServer
from tests.support.postgres import PASSWORD
from tests.support.remote import MODEL
from tests.support.server import free_port

pytestmark = [pytest.mark.databases("sqlite"), pytest.mark.usefixtures("tables")]

SECRET = "a-secret-to-keep"


def findings(done):
    """Return each subject's status and message."""
    lines = (line.partition(": ") for line in done.stdout.splitlines()[:-1])
    return {head[8:]: (head[:8].strip(), message) for head, _, message in lines}


@pytest.fixture
def put(call, tmp_path):
    def put(*command, **fields):
        (tmp_path / "entry.json").write_text(json.dumps(fields))
        assert call(*command, "entry.json").exit_code == 0

    return put


@pytest.fixture
def model(remote):
    return {"model": "stand-in", "model_base_url": f"{remote.url}/v1", "model_api_key": SECRET}


def test_a_sound_home_passes_and_each_model_gets_one_small_call(call, put, remote, model):
    put("connections", "put", "crm", kind="api", base_url=remote.url, token=SECRET)
    put("library", "put", "model", "canned", model="scripted")

    done = call("doctor", **model)

    subjects = ["plugins", "store", "secrets", 'connection "crm"', 'model "default"', 'model "canned"']
    assert {name: status for name, (status, _) in findings(done).items()} == dict.fromkeys(subjects, "ok")
    assert done.exit_code == 0
    assert "small paid call" in done.stderr
    assert [turn["max_tokens"] for turn in remote.turns] == [16]


def test_models_can_be_skipped_and_having_none_is_no_fault(call, remote, model):
    for done in (call("doctor", "--skip-models", **model), call("doctor")):
        assert (done.exit_code, findings(done)['model "default"'][0]) == (0, "skipped")
    assert remote.requests == []


def test_every_fault_is_told_with_its_remedy_and_no_secret(call, put, remote, model):
    put("connections", "put", "crm", kind="api", base_url=f"{remote.url}/crm", token=SECRET)
    put("library", "put", "model", "keyless", model="m", base_url=remote.url, api_key_secret="absent")
    remote.fail("crm", 401)
    remote.fail(MODEL, 401)

    done = call("doctor", **model)

    failed = {name: message for name, (status, message) in findings(done).items() if status == "failed"}
    assert "dagwright connections put crm FILE" in failed['connection "crm"']
    assert "Check its API key" in failed['model "default"']
    assert "dagwright secrets set absent" in failed['model "keyless"']
    assert (done.exit_code, done.stdout.splitlines()[-1]) == (1, "3 to fix.")
    assert SECRET not in done.output


def test_a_model_that_never_answers_is_given_up(call, remote, model, monkeypatch):
    monkeypatch.setattr(health_checks, "LONGEST_CHECK_SECONDS", 0.2)
    remote.hold(MODEL)

    assert "did not answer in 0.2 s" in findings(call("doctor", **model))['model "default"'][1]


def test_another_encryption_key_is_noticed(call):
    call("secrets", "set", "token", input=SECRET)

    done = call("doctor", encryption_key=Fernet.generate_key().decode())

    assert done.exit_code == 1
    assert "holds another encryption key" in findings(done)["store"][1]


@pytest.mark.parametrize("offset", [0, 40_960], ids=["its head", "a table"])
def test_a_damaged_store_is_named(call, tmp_path, offset):
    with (tmp_path / "home" / "dagwright.db").open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 4_096)

    done = call("doctor")

    assert (done.exit_code, findings(done)["store"][0]) == (1, "failed")
    assert "dagwright restore" in findings(done)["store"][1]


def test_the_broker_is_checked_although_the_database_is_away(call, tmp_path):
    away = {
        "database_url": f"postgresql://flows:{SECRET}@127.0.0.1:{free_port()}/flows",
        "encryption_key": Fernet.generate_key().decode(),
    }
    with RedisServer(tmp_path) as redis:
        right = call("doctor", broker_url=redis.url, **away)
        wrong = call("doctor", broker_url=redis.url.replace(PASSWORD, SECRET), **away)

    assert [findings(done)["broker"][0] for done in (right, wrong)] == ["ok", "failed"]
    assert "DAGWRIGHT_BROKER_URL" in findings(wrong)["broker"][1]
    assert "DAGWRIGHT_DATABASE_URL" in findings(right)["store"][1]
    assert SECRET not in right.output + wrong.output
