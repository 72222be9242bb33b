"""Real workers, on a real Redis."""

import os
import re
import shutil
import signal
import threading
from collections import Counter
from pathlib import Path

import pytest
import trustme
from redis import Redis

from bylgja.queue.broker import Broker
from tests.support.home import wait_until
from tests.support.ports import free_port
from tests.support.processes import children_of, descendants_of, is_alive
from tests.support.redis_server import redis_server, redis_url
from tests.support.servers import PASSWORD
from tests.support.shop import Shop, stored

RATE = 2


@pytest.fixture
def shop(site, home):
    """Its item 8 does not answer until the gate is opened, so a run stays half done."""
    shop = Shop(site, home)
    shop.gate = threading.Event()
    site["/p/8"] = lambda _: shop.gate.wait(120) and shop.detail(8)
    yield shop
    shop.gate.set()


def start_half_a_run(desk, shop):
    desk.queue("shop")
    wait_until(lambda: "/p/8" in shop.site.paths() and shop.records())


def family_of(pid):
    return [pid, *descendants_of(pid)]


def wait_for_an_empty_queue(desk, seconds=60):
    wait_until(lambda: not desk.entries(), seconds, pause=0.3)


@pytest.mark.long
def test_three_workers_finish_eighteen_sources_each_once_at_the_host_s_pace(
    on_postgres, redis, desk, site, start_worker, tmp_path
):
    site.fallback = "<h1>A page</h1>"
    names = [f"s{number}" for number in range(18)]
    for name in names:
        desk.add(name, url=site.url(f"/{name}"), request={"rate_limit": RATE, "robots": False})
    folders = [shutil.copytree(desk.home.path, tmp_path / f"machine{n}") for n in range(3)]
    workers = [start_worker(2, folder) for folder in folders]
    desk.cli("crawl", "--source", "all", "--queue")
    wait_for_an_empty_queue(desk, 560)

    assert Counter((run.source, run.status) for run in desk.runs()) == Counter(
        (name, "success") for name in names
    )
    assert sorted(site.paths()) == sorted(f"/{name}" for name in names)
    assert all(" END " in worker.said() for worker in workers)
    # A busy machine may send one request late, so it is spans of several that are measured.
    times = sorted(visit.at for visit in site.visits)
    assert min(b - a for a, b in zip(times, times[4:], strict=False)) > 3 / RATE


def test_when_a_worker_is_killed_another_finishes_its_source(
    each_store, redis, desk, shop, start_worker
):
    first = start_worker()
    start_half_a_run(desk, shop)
    start_worker()
    family = family_of(first.pid)
    first.kill()
    wait_until(lambda: not any(map(is_alive, family)))
    shop.gate.set()
    wait_for_an_empty_queue(desk)

    assert [(run.status, run.cause) for run in desk.runs()] == [
        ("failed", "crash"),
        ("success", None),
    ]
    assert len(shop.records()) == 10 and shop.values() == shop.items
    assert re.findall(r'"kind": "(\w+)"', desk.cli("changes", "--json").stdout) == ["added"] * 10


def test_a_busy_worker_leaves_messages_to_others_and_doubled_ones_start_nothing(
    redis, desk, shop, start_worker
):
    start_worker()
    start_half_a_run(desk, shop)
    with Redis.from_url(redis) as client:
        Broker.of(desk.home.workspace).wake(3)
        assert client.llen("bylgja") >= 2
        start_worker()
        wait_until(lambda: not (client.hlen("unacked") or client.llen("bylgja")))
    assert [run.status for run in desk.runs()] == ["running"]
    shop.gate.set()
    wait_for_an_empty_queue(desk)
    assert [run.status for run in desk.runs()] == ["success"]
    assert sorted(shop.asked_for()) == list(shop.items)


def test_a_worker_replaces_a_killed_process_and_finishes_its_source(
    redis, desk, shop, start_worker
):
    worker = start_worker()
    start_half_a_run(desk, shop)
    [process] = children_of(worker.pid)
    os.kill(process, signal.SIGKILL)
    wait_until(lambda: shop.asked_for().count(8) == 2)
    shop.gate.set()
    wait_for_an_empty_queue(desk)
    assert [run.status for run in desk.runs()] == ["failed", "success"]


@pytest.mark.parametrize("reached", [1, 4], ids=["the worker", "all its processes"])
def test_sigterm_ends_the_run_queues_it_again_and_leaves_no_process(
    redis, desk, shop, start_worker, reached
):
    worker = start_worker(2)
    start_half_a_run(desk, shop)
    family = family_of(worker.pid)
    for pid in family[:reached]:
        os.kill(pid, signal.SIGTERM)
    assert worker.wait(30) == 0, worker.said()
    assert len(family) >= 4 and not any(map(is_alive, family))
    assert [(run.status, run.stopped_by) for run in desk.runs()] == [("partial", "signal")]
    assert [(entry.worker, entry.failures) for entry in desk.entries()] == [(None, 0)]
    assert Broker.of(desk.home.workspace).workers() == []


def test_a_worker_outlives_redis_losing_its_data_and_no_turn_is_lost(desk, site, start_worker):
    port = free_port()
    desk.home.env["BYLGJA_BROKER"] = redis_url(port)
    site["/"] = "<h1>A page</h1>"
    desk.add("a", url=site.url("/"), schedule={"cron": "* * * * *", "enabled": True})
    with redis_server(port):
        worker = start_worker()
    desk.cli("schedule", "run", "a", "--if-due", code=1)
    wait_until(lambda: "Connection refused" in worker.said())
    with redis_server(port):
        wait_for_an_empty_queue(desk)
    assert [(run.schedule, run.status) for run in desk.runs()] == [("a", "success")]
    assert PASSWORD not in worker.said()


@pytest.mark.parametrize("ends_meanwhile", [False, True])
def test_a_busy_worker_finishes_its_run_and_reconnects_when_redis_restarts_with_tls(
    desk, shop, start_worker, ends_meanwhile
):
    port, authority = free_port(), trustme.CA()
    own = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(desk.home.path / "ca.pem")
    own.private_key_and_cert_chain_pem.write_to_path(desk.home.path / "own.pem")
    with redis_server(port, own, authority) as url:
        desk.home.env["BYLGJA_BROKER"] = f"{url}?ssl_ca_certs=ca.pem&ssl_certfile=own.pem"
        worker = start_worker(2)
        start_half_a_run(desk, shop)
    wait_until(lambda: "Connection refused" in worker.said() or "Unrecoverable" in worker.said())
    if ends_meanwhile:
        shop.gate.set()
        wait_until(lambda: " END " in worker.said())
    with redis_server(port, own, authority):
        wait_until(lambda: worker.said().count(" READY ") == 2 or "Unrecoverable" in worker.said())
        shop.gate.set()
        wait_for_an_empty_queue(desk)
        desk.queue("shop")
        wait_for_an_empty_queue(desk, 20)
        assert worker.poll() is None
    assert [run.status for run in desk.runs()] == ["success", "success"]
    assert "AttributeError" not in worker.said() and PASSWORD not in worker.said()


def test_a_worker_says_that_redis_has_fallen_silent_and_can_still_be_stopped(redis, start_worker):
    patch = "import bylgja.queue.broker as b, bylgja.runner.worker as w"
    patch += "; b._TIMEOUT_SECONDS = w._STOP_SECONDS = 1.5"
    worker = start_worker(patch=patch)
    family = family_of(worker.pid)
    with Redis.from_url(redis) as client:
        os.kill(client.info()["process_id"], signal.SIGSTOP)
    wait_until(lambda: "Timeout" in worker.said())
    worker.terminate()
    assert worker.wait(30) == 0 and " STOPPED" in worker.said()
    wait_until(lambda: not any(map(is_alive, family)))


def test_a_worker_runs_library_urls_and_says_which_config_it_lacks(
    redis, desk, site, start_worker, tmp_path
):
    site["/one"] = "<h1>A page</h1>"
    desk.home.env["BYLGJA_DB"] = desk.home.workspace.database
    desk.home.config("pages", {"routes": ["*"], "fields": {"title": {"selector": "h1"}}})
    folder = shutil.copytree(desk.home.path, tmp_path / "machine")
    desk.cli("urls", "add", site.url("/one"), "--tag", "news")
    desk.cli("crawl", "--tag", "news", "--queue")
    desk.queue(*desk.add("new"))
    worker = start_worker(1, folder)
    wait_for_an_empty_queue(desk)

    library, lacking = desk.runs()
    assert (library.mode, library.status) == ("library", "success")
    assert [record.url for record in stored(desk.home, "pages")] == [site.url("/one")]
    assert (lacking.status, lacking.cause) == ("failed", "config")
    assert f"bylgja-{worker.pid}@" in lacking.detail and "has no new.json" in lacking.detail


def test_a_run_that_exits_on_sigterm_before_its_parent_reacts_is_recorded_once(
    redis, desk, shop, start_worker
):
    worker = start_worker()
    start_half_a_run(desk, shop)
    _, parent, run = family_of(worker.pid)
    os.kill(parent, signal.SIGSTOP)  # as on a busy machine
    for pid in (worker.pid, parent, run):
        os.kill(pid, signal.SIGTERM)
    wait_until(lambda: not is_alive(run) and len([*Path(f"/proc/{run}/task").iterdir()]) == 1)
    os.kill(parent, signal.SIGCONT)
    assert worker.wait(30) == 0, worker.said()
    assert [(run.status, run.stopped_by) for run in desk.runs()] == [("partial", "signal")]
    assert [(entry.worker, entry.failures) for entry in desk.entries()] == [(None, 0)]
