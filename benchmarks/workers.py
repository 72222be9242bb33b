"""Times one worker and then four on the same queue: sites with 100 ms of latency, and PostgreSQL.

Run it with: python benchmarks/workers.py
"""

import os
import re
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bylgja.actions.queue import enqueue, list_entries
from bylgja.model.runs import Order
from bylgja.queue.broker import Broker
from bylgja.store.store import open_store
from tests.support.home import Home, wait_until
from tests.support.ports import free_port
from tests.support.processes import children_of
from tests.support.redis_server import redis_server
from tests.support.servers import Postgres, postgres_server
from tests.support.site import Reply, Site

SOURCES = 8
PAGES = 125
LATENCY_SECONDS = 0.1
LEAST_GAIN = 3


@dataclass(frozen=True)
class Result:
    seconds: float
    cpu_seconds: float  # of the workers and their runs, from start to stop
    megabytes: float  # the most that they held at once
    connections: int


def add_source(home: Home, name: str, site: Site) -> None:
    """It asks for one page at a time, so that latency sets its speed."""
    links = "".join(f'<a href="/p/{number}">Item</a>' for number in range(PAGES))
    site["/"] = Reply(links, delay=LATENCY_SECONDS)
    site.fallback = lambda visit: Reply(f"<h1>{visit.path}</h1>", delay=LATENCY_SECONDS)
    config = {
        "sources": [{"url": site.url("/")}],
        "listing": {"link_selector": "a"},
        "fields": {"title": {"selector": "h1"}},
        "request": {"concurrency": 1, "robots": False},
    }
    home.config(name, config)


def megabytes_of(pid: int) -> float:
    """With its descendants. Shared pages count once."""
    try:
        own = re.search(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)
    except OSError:
        return 0
    return (int(own[1]) / 1024 if own else 0) + sum(map(megabytes_of, children_of(pid)))


def cpu_seconds_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def measure(count: int, home: Home, postgres: Postgres) -> Result:
    workspace, cpu_before = home.workspace, cpu_seconds_of_children()
    workers = [home.start("worker", "--concurrency", 1) for _ in range(count)]
    wait_until(lambda: len(Broker.of(workspace).workers()) == count, 120)
    enqueue(workspace, [Order(f"s{number}") for number in range(SOURCES)])
    megabytes, connections = 0.0, 0
    while entries := list_entries(workspace):
        assert all(worker.poll() is None for worker in workers), "a worker has ended"
        megabytes = max(megabytes, sum(megabytes_of(worker.pid) for worker in workers))
        others = "SELECT numbackends - 1 FROM pg_stat_database WHERE datname = current_database()"
        connections = max(connections, postgres.sql(workspace.database, others)[0][0])
        began = entries[0].queued_at
        time.sleep(2)
    for worker in workers:
        worker.terminate()
        worker.wait()
    with open_store(workspace) as store:
        runs = store.runs.recent(limit=100)
    assert [(run.status, run.records_added) for run in runs] == [("success", PAGES)] * SOURCES
    seconds = (max(run.finished_at for run in runs) - began).total_seconds()
    return Result(seconds, cpu_seconds_of_children() - cpu_before, megabytes, connections)


def main() -> int:
    results = {}
    with ExitStack() as stack:
        home = stack.enter_context(
            closing(Home(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        )
        postgres = stack.enter_context(postgres_server())
        home.env["BYLGJA_BROKER"] = stack.enter_context(redis_server(free_port()))
        for number in range(SOURCES):
            add_source(home, f"s{number}", stack.enter_context(closing(Site())))
        for count in (1, 4):
            with postgres.database() as home.env["BYLGJA_DB"]:
                results[count] = result = measure(count, home, postgres)
            print(
                f"{count} worker(s): {result.seconds:.1f} s, "
                f"{SOURCES * PAGES / result.seconds:.1f} records/s, "
                f"{result.cpu_seconds:.1f} CPU s, {result.megabytes:.0f} MB, "
                f"{result.connections} connections, load average {os.getloadavg()[0]:.1f}"
            )
    gain = results[1].seconds / results[4].seconds
    print(f"Four workers give {gain:.2f} times the throughput of one; the target is {LEAST_GAIN}.")
    return 0 if gain >= LEAST_GAIN else 1


if __name__ == "__main__":
    sys.exit(main())
