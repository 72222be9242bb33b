"""Times one worker and then four on the same queue: sites with 100 ms of latency, and PostgreSQL.

Run it with: python -m benchmarks.workers [PAGES]
"""

import os
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from benchmarks.meter import cpu_seconds_of_children, memory_of
from benchmarks.report import Target, table, verdicts
from bylgja.model.runs import RunRequest
from bylgja.queue.broker import Broker
from bylgja.queue.entries import enqueue, list_entries
from bylgja.store.store import open_store
from tests.support.home import Home, wait_until
from tests.support.ports import free_port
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


def add_source(home: Home, name: str, site: Site, pages: int) -> None:
    """It asks for one page at a time, so that latency sets its speed."""
    links = "".join(f'<a href="/p/{number}">Item</a>' for number in range(pages))
    site["/"] = Reply(links, delay=LATENCY_SECONDS)
    site.fallback = lambda visit: Reply(f"<h1>{visit.path}</h1>", delay=LATENCY_SECONDS)
    config = {
        "sources": [{"url": site.url("/")}],
        "listing": {"link_selector": "a"},
        "fields": {"title": {"selector": "h1"}},
        "request": {"concurrency": 1, "robots": False},
    }
    home.config(name, config)


def measure(count: int, home: Home, postgres: Postgres, pages: int) -> Result:
    workspace, cpu_before = home.workspace, cpu_seconds_of_children()
    workers = [home.start("worker", "--concurrency", 1) for _ in range(count)]
    wait_until(lambda: len(Broker.of(workspace).workers()) == count, 120)
    enqueue(workspace, [RunRequest(f"s{number}") for number in range(SOURCES)])
    megabytes, connections = 0.0, 0
    while entries := list_entries(workspace):
        assert all(worker.poll() is None for worker in workers), "a worker has ended"
        megabytes = max(megabytes, memory_of(each.pid for each in workers).pss_megabytes)
        others = "SELECT numbackends - 1 FROM pg_stat_database WHERE datname = current_database()"
        connections = max(connections, postgres.sql(workspace.database, others)[0][0])
        began = entries[0].queued_at
        time.sleep(2)
    for worker in workers:
        worker.terminate()
        worker.wait()
    with open_store(workspace) as store:
        runs = store.runs.recent(limit=100)
    assert [(run.status, run.records_added) for run in runs] == [("success", pages)] * SOURCES
    seconds = (max(run.finished_at for run in runs) - began).total_seconds()
    return Result(seconds, cpu_seconds_of_children() - cpu_before, megabytes, connections)


def main(pages: int = PAGES) -> None:
    results = {}
    with ExitStack() as stack:
        home = stack.enter_context(
            closing(Home(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        )
        postgres = stack.enter_context(postgres_server())
        home.env["BYLGJA_BROKER"] = stack.enter_context(redis_server(free_port()))
        for number in range(SOURCES):
            add_source(home, f"s{number}", stack.enter_context(closing(Site())), pages)
        for count in (1, 4):
            with postgres.database() as home.env["BYLGJA_DB"]:
                results[count] = measure(count, home, postgres, pages)
    heads = ["Workers", "Seconds", "Records a second", "CPU seconds", "PSS, MB", "Connections"]
    rows = [
        [
            str(count),
            f"{result.seconds:.1f}",
            f"{SOURCES * pages / result.seconds:.1f}",
            f"{result.cpu_seconds:.1f}",
            f"{result.megabytes:.0f}",
            str(result.connections),
        ]
        for count, result in results.items()
    ]
    gain = results[1].seconds / results[4].seconds
    target = Target("Throughput of four workers against one", gain, "at least", LEAST_GAIN, "×")
    load = f"Load average {os.getloadavg()[0]:.1f}."
    print(table(heads, rows), verdicts([target]), load, sep="\n\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
