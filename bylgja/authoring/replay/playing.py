"""Runs a real crawl apart from the workspace, at a fixed time, on live or on saved pages."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from bylgja.authoring.replay.saved import SavedTest
from bylgja.config.source import Source
from bylgja.config.source.loader import find_config
from bylgja.config.workspace import Workspace
from bylgja.crawl.copies import FileCopies
from bylgja.crawl.crawl import Crawl
from bylgja.crawl.job import Job
from bylgja.crawl.keys import digest
from bylgja.crawl.log import RunLog
from bylgja.crawl.samples import Samples
from bylgja.crawl.sources import checked_draft
from bylgja.crawl.stages import Stages
from bylgja.crawl.stats import RunStats
from bylgja.crawl.stopping import Stopper
from bylgja.fetch.fetcher import PageSupply
from bylgja.model import clock
from bylgja.model.fetching import Failed, Outcome, Page, Request
from bylgja.model.library import LibraryUrl
from bylgja.model.records import Record
from bylgja.model.runs import Run, RunRequest
from bylgja.model.secrets import Secrets
from bylgja.store.store import open_store

NOT_SAVED = "this page is not among the saved ones"

_TIMEOUT_SECONDS = 600


def crawl_apart(
    source: Source,
    supply: PageSupply,
    at: datetime,
    urls: Sequence[LibraryUrl],
    max_items: int | None = None,
) -> tuple[Run, list[Record]]:
    """Crawl into a temporary store, with the clock and the time zone of `at`."""
    source = replace(source, request=replace(source.request, concurrency=1))
    run_request = RunRequest(source.name, max_items=max_items, tags=() if urls else None)
    stopper = Stopper()
    stopper.start(_TIMEOUT_SECONDS)
    with TemporaryDirectory(prefix="bylgja-test-") as folder, clock.stopped_at(at):
        apart, run = Workspace(Path(folder), {}), Run.begin(run_request, source.vertical)
        stats = RunStats(source, RunLog(apart.log_dir, run), Samples(apart, source, run.run_id))
        job, copies = Job(source, run_request, run, urls), FileCopies(apart, source)
        with open_store(apart, create=False) as store:
            stages = Stages(apart, job, store, supply, copies, stopper, stats)
            run = Crawl(stages, lambda *_: None).run()
            return run, list(store.records.scan(source.name))


def request_name(request: Request, secrets: Secrets) -> str:
    """Return a name that is the same for the same request, whatever the values of the secrets."""
    name = f"{request.method} {secrets.mask(request.url)}"
    steps = request.interaction.steps if request.interaction else ()
    sent = [secrets.mask(text) for text in (request.body, *(s.value for s in steps)) if text]
    name += f" with {digest(sent)}" if sent else ""
    return name + (f" after click {request.clicks}" if request.clicks else "")


class Player:
    """Answers a crawl's requests from a saved test."""

    def __init__(self, workspace: Workspace, name: str, test: SavedTest) -> None:
        """Load the config with the test's variables, and never the environment's.

        Raises ConfigError. What only a live request or an alert needs may be missing.
        """
        self._test = test
        # Each secret gets a value that is safe anywhere in a URL or a page.
        stand_ins = {each: f"secret{digest(each)}" for each in test.secret_names}
        variables = {n: Secrets(stand_ins).unmask(v, str) for n, v in test.variables.items()}
        file = find_config(workspace, name)
        draft = checked_draft(Workspace(workspace.home, variables), file)
        unset = {each.where for each in draft.problems if _is_live_only(each.where)}
        draft = replace(draft, problems=tuple(e for e in draft.problems if e.where not in unset))
        source = draft.finished()
        written = {n: v for n, v in source.secrets.values.items() if "${" not in v}
        self._secrets = Secrets(stand_ins | written)
        self.source = replace(source, secrets=Secrets(dict(self._secrets.values)))
        self.listings: set[str] = set()
        self.used: set[str] = set()
        self.warnings: list[str] = []
        self.requests = 0

    def play(self) -> tuple[Run, list[Record]]:
        urls = [replace(e, url=self._secrets.unmask(e.url)) for e in self._test.urls]
        return crawl_apart(self.source, self, self._test.at, urls)

    def fetch(self, request: Request) -> Outcome:
        name = request_name(request, self._secrets)
        if request.purpose == "listing":
            self.listings.add(name)
        if (outcome := self._test.outcomes.get(name)) is None:
            return Failed(request.url, "http_error", NOT_SAVED)
        self.used.add(name)
        unmask = self._secrets.unmask
        if not isinstance(outcome, Page):
            return replace(outcome, url=request.url)
        body = unmask(outcome.body.decode(errors="surrogateescape"))
        return replace(
            outcome,
            url=unmask(outcome.url).replace(":***@", "@"),
            body=body.encode(errors="surrogateescape"),
            next_link=outcome.next_link and unmask(outcome.next_link),
        )

    def trusts(self, url: str) -> bool:
        return True

    def stop(self) -> None:
        """No answer takes any time, so there is nothing to interrupt."""


def _is_live_only(where: str) -> bool:
    return where.startswith(("request", "deliver", "notify")) or ".notify" in where
