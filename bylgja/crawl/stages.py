"""Builds the stages of one run, and says how far they have got. `crawl.py` drives them."""

from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from bylgja.config.workspace import Workspace
from bylgja.crawl.checkpoint import Checkpoint, ResumePoint
from bylgja.crawl.copies import FileCopies
from bylgja.crawl.corrections import Corrections
from bylgja.crawl.downloader import Downloader
from bylgja.crawl.frontier import Frontier
from bylgja.crawl.guard.baseline import SAMPLE_SIZE
from bylgja.crawl.guard.exclusions import Exclusions
from bylgja.crawl.guard.parts import parts_of
from bylgja.crawl.guard.quarantine import Quarantine
from bylgja.crawl.guard.redirects import Redirects
from bylgja.crawl.guard.removals import Removals
from bylgja.crawl.guard.rules import Guard, unproven_fields
from bylgja.crawl.guard.shops import judge_for
from bylgja.crawl.guard.unlisted import Unlisted
from bylgja.crawl.identity import Identities
from bylgja.crawl.job import Job
from bylgja.crawl.paginator import Paginator
from bylgja.crawl.parsing import Parser
from bylgja.crawl.pipeline import Pipeline
from bylgja.crawl.stats import RunStats
from bylgja.crawl.stopping import Stopper
from bylgja.crawl.writer import Writer
from bylgja.fetch.fetcher import PageSupply
from bylgja.model.errors import StorageError
from bylgja.model.records import Write
from bylgja.model.runs import Run
from bylgja.model.text import count_of
from bylgja.store.store import Store

if TYPE_CHECKING:
    from bylgja.crawl.further.stage import FurtherStage


class Stages:
    def __init__(
        self,
        workspace: Workspace,
        job: Job,
        store: Store,
        fetcher: PageSupply,
        copies: FileCopies,
        stopper: Stopper,
        stats: RunStats,
    ) -> None:
        self.job, self.store, self.fetcher = job, store, fetcher
        self.copies, self.stopper, self.stats = copies, stopper, stats
        self.parser = parser = Parser(job.source, stopper)
        self.identities = identities = Identities(job.source, store)
        self.checkpoint = checkpoint = Checkpoint(job, store, fetcher.trusts)
        tally = store.records.tally(job.source.name)
        is_judged = job.source.health.check_values or parts_of(job.source)
        sample = store.records.sample(job.source.name, SAMPLE_SIZE) if is_judged else []
        guard = Guard.for_run(job, tally, sample)
        stats.never_filled = unproven_fields(job, tally)
        judge = None
        if guard and job.source.health.check_values:
            judge = judge_for(job.source, identities.fingerprint, parser.rules, sample)

        self.paginator = Paginator(job, parser, checkpoint, copies, stats, job.times(store))
        self.further = further = _further_stage(
            workspace, job, identities.fingerprint, parser, stats
        )
        self.frontier = Frontier(job, parser, identities, checkpoint, stats, further)
        fetch = partial(copies.fetch, fetcher.fetch)
        self.downloader = Downloader(fetch, parser, job.source.request.concurrency)
        self.writer = writer = Writer(job, store, checkpoint, stats)
        self.quarantine = quarantine = Quarantine(job.source, guard, judge, parser, writer, stats)
        left_out = further.left_out if further else None
        self.exclusions = exclusions = Exclusions(job, writer, stats, left_out)
        some = sample or store.records.sample(job.source.name, SAMPLE_SIZE // 10)
        corrections = Corrections(parser, identities, writer, stats, some)
        self.pipeline = Pipeline(
            parser, identities, quarantine, exclusions, writer, stats, corrections
        )
        self.redirects = redirects = Redirects(parser, identities, guard, checkpoint)
        self.unlisted = unlisted = Unlisted(job, store, parser, identities, redirects, writer)
        self.removals = Removals(job, store, identities, unlisted, guard, writer, stats)

    def prepare(self) -> None:
        """Bring what is stored in line with the config, before the first request."""
        source = self.job.source
        names = () if source.transform else source.field_names  # It may rename or drop any field.
        self.store.records.describe(source.name, source.vertical, names)
        if rekeyed := self.identities.rekey():
            self.stats.warnings.append(f"Re-keyed {count_of(rekeyed, 'stored record')}.")
        if self.job.run_request.accept and self.store.records.tally(source.name).lost:
            self._forget_losses()

    def _forget_losses(self) -> None:
        """Make what is stored now the level that later losses are counted against."""
        records = self.store.records
        losers = (record for record in records.scan(self.job.source.name) if record.lost)
        while batch := list(islice(losers, 500)):
            records.write([Write(each, each._replace(lost=frozenset())) for each in batch])

    def tidy(self, run: Run) -> None:
        """Do what is left once the finished run is stored."""
        self.copies.tidy(run.complete)
        if (source := self.job.source).transform:  # Only now are the view's columns known.
            with suppress(StorageError):  # The next run tries again.
                self.store.records.describe(source.name, source.vertical, ())

    def close(self) -> None:
        self.fetcher.stop()
        self.downloader.close()
        if self.further:
            self.further.close()

    @property
    def is_finished(self) -> bool:
        return self.paginator.is_finished and self.frontier.is_empty

    @property
    def items_wanted(self) -> float:
        """The number of records that `-n` still allows."""
        limit = self.job.run_request.max_items or float("inf")
        waiting = self.unlisted.waiting + self.redirects.waiting
        return limit - self.stats.processed - waiting - self.quarantine.count_toward_limit

    @property
    def room(self) -> float:
        """The number of further visits that may be opened without exceeding `-n`."""
        return self.items_wanted - self.frontier.open_count

    def resume_point(self) -> ResumePoint:
        """Return where the next run should start if this one stops now.

        A pass over the site keeps its start time until all that earlier runs left undone is done.
        """
        unfinished = (
            *self.unlisted.unfinished_listings(),
            *self.frontier.unfinished_listings(),
            *self.paginator.unread(),
        )
        pages = [page for page in dict.fromkeys(unfinished) if page]
        since = self.frontier.defers_since
        if since and (resumed := [page.step for page in pages if page.is_resumed]):
            return ResumePoint(since, resumed)
        return ResumePoint(self.job.run.started_at, [page.step for page in pages])


def _further_stage(
    workspace: Workspace, job: Job, fingerprint: str, parser: Parser, stats: RunStats
) -> "FurtherStage | None":
    source = job.source
    if not (source.pages or source.download_names or source.filter or source.transform):
        return None
    from bylgja.crawl.further.stage import FurtherStage

    return FurtherStage(workspace, job, fingerprint, parser, stats)
