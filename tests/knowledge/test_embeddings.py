import pytest

from tests.access.site import ok
from tests.knowledge.bases import MANUAL, Base
from tests.support.waiting import until


@pytest.mark.databases("sqlite", "postgres")
def test_keywords_and_vectors_are_combined_and_counted_in_usage(embedded, database):
    embedded.add("garage", "The automobile is parked below.")
    embedded.add("clinic", "A physician sees patients in room X17.")

    assert embedded.find("car")[0] == "garage"
    assert embedded.find("X17")[0] == "clinic"
    total = ok(embedded.client.get("/api/usage"))["total"]
    assert (total["input_tokens"], total["cost"]) == (40, pytest.approx(0.00004))


def test_a_search_sees_the_old_document_until_the_new_one_is_whole(embedded, embeddings):
    embedded.add("manual", "The old rule.")
    embeddings.holds_from = 3

    embedded.add("manual", MANUAL, wait=0)
    until(lambda: len(embeddings.requests) == 3)

    assert embedded.documents()["manual"]["progress"] == {"embedded": 32, "passages": 80}
    assert [each["text"] for each in embedded.search("rule")] == ["The old rule."]
    embeddings.release.set()
    assert embedded.add("manual", MANUAL)["passages"] == 80

    embeddings.requests.clear()
    embedded.add("manual", MANUAL.replace("Rule 7.", "Law 7."))
    assert [text[:6] for text in embeddings.texts] == ["Law 7."]


def test_a_document_that_is_removed_while_it_is_indexed_stays_removed(embedded, embeddings):
    embeddings.holds_from = 1
    run_id = embedded.add("manual", MANUAL, wait=0)["run_id"]
    until(lambda: embeddings.requests)

    embedded.client.delete(f"{embedded.path}/documents/manual")
    embeddings.release.set()

    until(lambda: ok(embedded.client.get(f"/api/runs/{run_id}"))["status"] == "succeeded")
    assert (len(embeddings.requests), embedded.documents(), embedded.find("rule")) == (1, {}, [])


def test_a_refusal_is_shown_and_a_busy_server_is_waited_for(embedded, embeddings, home):
    embeddings.refusals = [401, 429]

    assert "answered 401: Not today" in embedded.add("manual", MANUAL)["error"]["message"]

    embedded.add("manual", MANUAL, wait=0)
    until(lambda: home.pass_time(1) or embedded.documents()["manual"]["status"] == "ready")
    assert len(embeddings.texts) == 80


def test_a_cap_stops_embedding_and_another_organisation_cannot_load_a_local_model(site, embedded):
    ok(site.operator.put("/api/keys/operator/caps", json={"tokens": 100}))
    acme = site.organisation("acme")
    ok(acme.put("/api/models/local", json={"model": "onnx:/models/small"}))

    assert embedded.add("manual", MANUAL)["error"]["code"] == "cap_reached"
    assert "cap_reached" in embedded.client.post(f"{embedded.path}/search", json={"query": "x"}).text
    assert "own organisation" in acme.put(embedded.path, json={"embedding_model": "local"}).text


@pytest.mark.kills
def test_after_a_kill_only_the_request_that_was_under_way_is_repeated(own_server, embeddings):
    ok(own_server.http.put("/api/models/meanings", json=embeddings.entry))
    base = Base(own_server.http, embedding_model="meanings")
    embeddings.holds_from = 2
    base.add("manual", MANUAL, wait=0)
    until(lambda: len(embeddings.requests) == 2)

    own_server.kill_and_restart()

    until(lambda: base.documents()["manual"]["status"] == "ready")
    first, interrupted, repeated, last = embeddings.requests
    assert interrupted == repeated
    assert len({*first, *repeated, *last}) == 80
    assert ok(own_server.http.get("/api/usage"))["total"]["input_tokens"] == 800
