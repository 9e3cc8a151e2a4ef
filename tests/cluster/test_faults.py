"""One cluster meets each fault in turn. Calls are counted where they arrive."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.cluster.machines import LEASE_SECONDS, WORKERS, Cluster
from tests.cluster.traffic import Traffic
from tests.durability.dagster_record import dagster_disagreements
from tests.durability.disk import is_at_rest
from tests.operating.scraping import samples
from tests.support.building import call, chain, decision, each, node, output, transform
from tests.support.postgres import PASSWORD
from tests.support.waiting import until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(400)]

ONCE = {"pay": 1, "write": 1, "held": 1, "ship": 1}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.start()
        cluster.await_workers()
        yield cluster
        assert PASSWORD not in cluster.logs()
        assert not list(cluster.home.parent.glob("machine-*/home/**/*.db"))


def assert_dagster_agrees(cluster):
    until(lambda: is_at_rest(cluster.home), 60)
    assert list(dagster_disagreements(cluster.home)) == []


def assert_nothing_was_felt(traffic):
    for run_id, run in traffic.ended().items():
        assert (run.status, run.error, traffic.received(run_id)) == ("succeeded", None, ONCE)


def assert_only_calls_under_way_were_repeated(traffic, taken_over):
    for run_id, run in traffic.ended().items():
        received = traffic.received(run_id)
        if run_id in traffic.held:
            assert (run.status, received) == ("succeeded", ONCE | {"held": 1 + (run_id in taken_over)})
        else:
            # It may have been in any call, of which only the model's and the GET are idempotent.
            assert run.status == "succeeded" or run.error.code == "interrupted"
            assert received["pay"] <= 1 and received["ship"] <= 1
            assert received.total() <= len(ONCE) + 1


def busiest_worker(cluster, traffic):
    holders = cluster.holders(traffic.held)
    worker = max(cluster.workers, key=lambda each: list(holders.values()).count(each.name))
    return worker, {run_id for run_id, holder in holders.items() if holder == worker.name}


def await_takeover(cluster, worker, run_ids):
    until(lambda: not {None, worker} & set(cluster.holders(run_ids).values()), 60)


def test_child_runs_spread_over_the_workers(cluster):
    server, gate = cluster.servers[0], cluster.remote.hold("kid")
    server.publish(chain(call("kid", "get")), "kid")
    kids = node("kids", "map", items=[{}] * 9, concurrency=9, each=each(node("", "workflow", workflow="kid")))
    server.publish(chain(kids), "parent")

    def holders():
        gate.clear()
        wanted = len(cluster.remote.calls("kid")) + 9
        run = server.client.start("parent")
        until(lambda: len(cluster.remote.calls("kid")) == wanted, 60)
        held = cluster.holders(child.id for child in server.client.get(run.id).children)
        gate.set()
        assert server.client.wait(run.id).status == "succeeded"
        return set(held.values())

    # On a busy machine a worker may be a second late, and others then rightly take its share.
    assert any(holders() == {worker.name for worker in cluster.workers} for _ in range(5))
    assert "celery" not in cluster.logs()


def test_a_worker_shows_its_own_metrics_to_the_operator_and_a_server_the_homes(cluster):
    server, worker = cluster.servers[0], f"http://127.0.0.1:{cluster.worker_port}/api"

    assert httpx2.get(f"{worker}/ready").status_code == 200
    assert httpx2.get(f"{worker}/metrics").status_code == 401
    own = samples(server.http.get(f"{worker}/metrics").text)

    assert own["process_resident_memory_bytes",] and ("workers",) not in own
    until(lambda: samples(server.http.get("/api/metrics").text)["workers",] == WORKERS)


def test_a_run_is_followed_answered_and_debugged_through_either_server(cluster):
    one, other = cluster.servers
    one.publish(chain(decision("review"), transform("note", "$.vars.n"), variables={"n": 1}), "shared")
    debug = {"breakpoints": [{"point": "before_step", "stepName": "note"}]}
    run = one.http.post("/api/workflows/shared/runs?wait=30", json={"input": {}, "debug": debug}).json()
    assert run["status"] == "waiting"

    with ThreadPoolExecutor() as pool:
        followed = pool.submit(lambda: list(other.client.stream(run["id"])))
        other.client.answer(other.client.decisions(run["id"])[0].id, "approve")
        assert one.client.wait(run["id"]).status == "paused"
        other.http.post(f"/api/runs/{run['id']}/debug/variables", json={"variables": {"n": 7}})
        one.http.post(f"/api/runs/{run['id']}/debug/continue")

        assert other.client.wait(run["id"]).output == 7
        assert followed.result(60) == list(one.client.stream(run["id"]))
    until(lambda: other.dagster_status(run["id"]) == "SUCCESS")


def test_a_worker_is_frozen_past_its_lease_and_thawed(cluster):
    with Traffic(cluster, "frozen", "get") as traffic:
        worker, its_runs = busiest_worker(cluster, traffic)
        worker.process.send_signal(signal.SIGSTOP)
        await_takeover(cluster, worker.name, its_runs)
        # Its replies are there when it thaws, with nothing but the fence between them and the next call.
        traffic.let_replies_go()
        until(lambda: all(traffic.received(run_id)["ship"] for run_id in its_runs), 60)
        worker.process.send_signal(signal.SIGCONT)
        cluster.await_workers()
        traffic.await_more()

    assert_only_calls_under_way_were_repeated(traffic, its_runs)
    assert not traffic.refusals
    assert_dagster_agrees(cluster)


def test_redis_is_emptied_and_restarted(cluster):
    assert cluster.redis.tasks_sent()
    with Traffic(cluster, "redis", "post") as traffic:
        cluster.redis.client.flushall()
        traffic.await_more()
        cluster.redis.kill()
        traffic.await_more()
        until(lambda last=[*traffic.others][-1]: traffic.received(last)["ship"])
        cluster.redis.start()
        until(lambda: cluster.redis.waiting_consumers() == WORKERS and cluster.redis.tasks_sent(), 60)

    assert_nothing_was_felt(traffic)
    assert not traffic.refusals


def test_postgres_crashes_and_is_away_for_longer_than_a_lease(cluster):
    with Traffic(cluster, "postgres", "post") as traffic:
        cluster.postgres.crash()
        back_at = time.monotonic() + LEASE_SECONDS + 1
        # These calls end with nowhere to store their results, and must not be made again.
        traffic.let_replies_go()
        until(lambda: traffic.refusals and time.monotonic() > back_at)
        probes = [cluster.servers[1].http.get(f"/api/{probe}").status_code for probe in ("health", "ready")]
        cluster.postgres.start()
        traffic.await_more()

    assert_nothing_was_felt(traffic)
    assert probes == [200, 503]
    assert traffic.refusals == {(503, "store_unavailable")}
    assert_dagster_agrees(cluster)


def test_a_worker_is_killed(cluster):
    with Traffic(cluster, "killed", "get") as traffic:
        worker, its_runs = busiest_worker(cluster, traffic)
        name = worker.name
        worker.kill()
        cluster.workers.remove(worker)
        await_takeover(cluster, name, its_runs)
        until(lambda: all(traffic.received(run_id)["held"] == 2 for run_id in its_runs))

    assert_only_calls_under_way_were_repeated(traffic, its_runs)
    assert not traffic.refusals
    assert_dagster_agrees(cluster)


def test_triggers_go_on_when_the_server_that_polls_them_is_lost(cluster):
    one, other = cluster.servers
    listens = chain(output())
    listens["nodes"][0]["starts_on"] = [{"kind": "event", "event": "paid"}]
    one.publish(listens, "listens")

    def inputs(server):
        found = server.http.get("/api/runs", params={"workflow": "listens"}).json()["items"]
        return sorted(server.client.get(run["id"]).input for run in found)

    # Whichever leads, it is lost in one of the two rounds.
    for number, (lost, left) in enumerate([(one, other), (other, one)]):
        lost.process.send_signal(signal.SIGSTOP)
        left.client.post_event("paid", number)
        until(lambda left=left, number=number: len(inputs(left)) > number, 60)
        lost.process.send_signal(signal.SIGCONT)

    assert inputs(one) == inputs(other) == [0, 1]
