"""Runs one crawl in this process, and returns what a user could see afterwards."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.guard.server import Server
from benchmarks.guard.sites import Site, config_for
from benchmarks.guard.templates import Values
from bylgja.alerts.raising import after_runs
from bylgja.config.workspace import Workspace
from bylgja.crawl.job import Job
from bylgja.crawl.run import run_source
from bylgja.crawl.sources import checked_source
from bylgja.crawl.stopping import Stopper
from bylgja.health.report import health
from bylgja.model.alerts import Message
from bylgja.model.records import Change
from bylgja.model.runs import Mode, Run, RunRequest
from bylgja.store.store import open_store

SOURCE = "site"


@dataclass(frozen=True)
class Seen:
    run: Run
    records: dict[int, Values]  # the live ones, by item number
    events: list[Change]  # of this run
    requested: set[str]  # the paths
    cpu_seconds: float  # without the server's
    state: str
    alerts: list[Message]  # all so far, oldest first


def number_in(url: str) -> int:
    return int(url.rsplit("/", 1)[1])


def crawl(
    home: Path, site: Site, server: Server, mode: Mode, *, checks: bool = True, accept: bool = False
) -> Seen:
    """Crawl the site. With `accept` the guard is off, and health and alerts are left out."""
    # No variables are passed on, so the user's database, proxy and alert URLs are never used.
    workspace = Workspace(home, {})
    workspace.configs_dir.mkdir(parents=True, exist_ok=True)
    config = json.dumps(config_for(site, server.url, check_values=checks), indent=2)
    file = workspace.configs_dir / f"{SOURCE}.json"
    if not file.exists() or file.read_text() != config:
        file.write_text(config)
    source, request = checked_source(workspace, SOURCE), RunRequest(SOURCE, mode, accept=accept)
    server.requested, server.cpu_seconds = set(), []
    job, started = Job(source, request, Run.begin(request, None)), time.process_time()
    run = run_source(workspace, job, Stopper(), lambda _: None)
    seconds = time.process_time() - started - sum(server.cpu_seconds)
    state = ""
    if not accept:
        after_runs(workspace, [run])
        state = health(workspace)[0].state
    with open_store(workspace) as store:
        records = {number_in(each.url): each.values for each in store.records.scan(SOURCE)}
        events = [each for each in store.changes.select() if each.run_id == run.run_id]
        alerts = [each.message for each in sorted(store.alerts.recent(999), key=lambda a: a.id)]
    return Seen(run, records, events, server.requested, seconds, state, alerts)
