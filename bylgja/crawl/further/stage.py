"""Keeps a visit open until its further requests are answered, then filters and transforms it."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from bylgja.config.workspace import Workspace
from bylgja.crawl.conditions import LONGEST_UNREAD
from bylgja.crawl.further.left_out import LeftOutItems
from bylgja.crawl.further.requests import FurtherRequests
from bylgja.crawl.job import Job
from bylgja.crawl.parsing import Parser
from bylgja.crawl.stats import RunStats
from bylgja.crawl.visits import AsListed, Completion, Fetched, LeftOut, Skipped, Visit
from bylgja.extract.further.filter import FilterResult
from bylgja.extract.further.finisher import Finished, Finisher
from bylgja.extract.further.pages import Answer, MainPage, Need, Unanswered
from bylgja.extract.further.transform import Transformer
from bylgja.model.extraction import Item, Reading, Unconverted, Unreadable
from bylgja.model.fetching import NotModified, Page
from bylgja.model.paths import field_of
from bylgja.store.cache import SourceCache


@dataclass(eq=False, slots=True)
class _Task:
    """A visit that is waiting for answers."""

    item: Item  # The values of its main page, with no secret masked.
    main: MainPage
    answers: dict[Need, Answer] = field(default_factory=dict)
    unanswered: int = 0


class FurtherStage:
    """The frontier admits each visit that has its result, and keeps it open until it is done.

    So records stay in listing order, and the frontier's limits bound the memory here too.
    """

    def __init__(
        self, workspace: Workspace, job: Job, fingerprint: str, parser: Parser, stats: RunStats
    ) -> None:
        self._source = source = job.source
        self._parser, self._stats = parser, stats
        self._is_shallow = job.run_request.mode == "shallow"
        self._finisher = finisher = Finisher(source)
        self._transformer: Transformer | None = None
        self._cache = cache = SourceCache(
            workspace, source.name, job.run.started_at - LONGEST_UNREAD
        )
        self.left_out = LeftOutItems(job, fingerprint, cache, parser)
        self.requests = FurtherRequests(
            workspace, job, finisher.readers, parser, stats, cache, self._deliver
        )
        self._ready: deque[Visit] = deque()
        self._tasks: dict[Visit, _Task] = {}
        self._waiting: dict[Need, list[Visit]] = {}
        self.filter = finisher.filter
        self.filled_for_filter: set[str] = set()  # The filter's fields that any record has had.

    @property
    def has_ready(self) -> bool:
        return bool(self._ready)

    def load_transform(self) -> None:
        if transform := self._source.transform:
            self._parser.last_url = str(transform.file)
            self._transformer = self._parser.interruptible(Transformer, self._source)

    def close(self) -> None:
        self.requests.close()
        self._cache.close()
        if self._cache.fault:
            self._stats.warnings.append(self._cache.fault)

    def screen(self, visit: Visit) -> LeftOut | Unreadable | None:
        """Return the visit's result, if the filter can leave it out by its listing alone."""
        if not self._finisher.filters_listing(visit.entry):
            return None
        judged = self._parser.interruptible(self._finisher.judge, visit.entry.values)
        if isinstance(judged, Unreadable):
            return judged
        self.filled_for_filter |= judged.filled
        return None if judged.is_kept else self._left_out(judged, visit.entry.unconverted)

    def _left_out(self, judged: FilterResult, unconverted: Iterable[Unconverted]) -> LeftOut:
        if judged.empty:  # A value that did not convert may be why.
            self._stats.count_unconverted(unconverted)
        return LeftOut(judged.empty)

    def admit(self, visit: Visit) -> None:
        if isinstance(visit.result, Fetched | AsListed | NotModified):
            visit.is_unfinished = True
            self._ready.append(visit)

    def next_ready(self) -> Visit | None:
        """Return a visit for which `advance` has something to do."""
        return self._ready.popleft() if self._ready else None

    def advance(self, visit: Visit) -> None:
        """Finish the visit, or ask for what it needs next."""
        task = self._tasks.pop(visit, None) or self._begin(visit)
        if task is None:
            visit.is_unfinished = False
            return
        finisher = self._finisher
        is_filtered = finisher.filters_page(visit.entry, isinstance(visit.result, NotModified))
        self._parser.last_url = task.main.url
        # A library run must keep what a listed record has from requests that it cannot make.
        is_kept = visit.known and not (visit.known.removed_at or self._transformer)
        unknown = finisher.unknown_to(visit.entry) & finisher.plan.inputs if is_kept else ()
        result = self._parser.interruptible(
            finisher.finish, task.item, task.main, task.answers, is_filtered, unknown
        )
        if isinstance(result, Finished):
            visit.completion = self._completion(visit, result, task)
            visit.is_unfinished = False
            return
        self._tasks[visit] = task
        task.unanswered = len(result)
        for wanted in result:
            is_asked = wanted in self._waiting
            self._waiting.setdefault(wanted, []).append(visit)
            if answer := self.requests.known_answer(wanted):
                self._deliver(wanted, answer)
            elif not is_asked:
                self.requests.ask(wanted)

    def _deliver(self, wanted: Need, answer: Answer) -> None:
        for visit in self._waiting.pop(wanted):
            task = self._tasks[visit]
            task.answers[wanted] = answer
            task.unanswered -= 1
            if not task.unanswered:
                self._ready.append(visit)

    # The values of the main page

    def _begin(self, visit: Visit) -> _Task | None:
        """Return the visit's task, or None if the pipeline can take it as it is."""
        entry, result, known = visit.entry, visit.result, visit.known
        if isinstance(result, Fetched):
            if not isinstance(result.reading, Reading):
                return None
            item = self._parser.unmasked_item(entry, result.reading)
            if isinstance(item, Unreadable):
                visit.completion = Completion(self._unless_left_out(visit, result.reading, item))
                return None
            return _Task(item, MainPage(result.page.url, entry.is_public or result.page.is_public))
        if isinstance(result, NotModified):
            if self._transformer or not (known and entry.link):
                return None
            url = entry.link if known.validators_url in (None, visit.link) else known.validators_url
            return _Task(self._as_stored(visit), MainPage(url or entry.link, entry.is_public))
        if self._is_shallow and (self._finisher.makes_requests or not entry.is_whole):
            self._keep_to_listing(visit)
            return None
        item = self._parser.unmasked_item(entry, None)
        assert isinstance(item, Item)
        return _Task(item, MainPage(entry.page_url, entry.is_public))

    def _unless_left_out(
        self, visit: Visit, reading: Reading, fault: Unreadable
    ) -> LeftOut | Unreadable:
        """A record that the filter leaves out need not have the required fields."""
        finisher = self._finisher
        if not (self.filter and finisher.filters_page(visit.entry)):
            return fault
        if self.filter.names & finisher.plan.late_names:
            return fault
        judged = self._parser.interruptible(
            finisher.judge, self._parser.unchecked_values(visit.entry, reading)
        )
        if isinstance(judged, FilterResult) and not (judged.is_kept or judged.empty):
            self.filled_for_filter |= judged.filled
            return LeftOut()
        return fault

    def _as_stored(self, visit: Visit) -> Item:
        """Return the values of a page that answered 304, with today's listing values."""
        known, listed = visit.known, self._parser.unmasked_item(visit.entry, None)
        assert known is not None
        assert isinstance(listed, Item)
        relisted = listed.values.keys() - known.from_detail
        stored = {
            name: known.values.get(name)
            for name in self._finisher.plan.main.field_names
            if name not in relisted
        }
        return replace(
            listed,
            values={**listed.values, **self._finisher.with_file_urls(stored)},
            filled=(listed.filled & relisted) | (known.filled & stored.keys()),
            from_detail=known.from_detail,
            provenance={
                name: text
                for name in {**known.provenance, **listed.provenance}
                if (text := (known if field_of(name, stored) else listed).provenance.get(name))
            },
        )

    def _keep_to_listing(self, visit: Visit) -> None:
        """A shallow run stores the listing's values, if they are right without any other page."""
        listed, files = visit.listed, self._finisher.downloads
        assert isinstance(listed, Item)
        is_undecided = visit.known is None and self._finisher.filters_page(visit.entry)
        if self._transformer or is_undecided:
            visit.result = Skipped()
            return
        values = {name: value for name, value in listed.values.items() if name not in files}
        visit.listed = replace(listed, values=values, filled=listed.filled.difference(files))
        visit.result = AsListed(lacks_further=True)

    # The finished record

    def _completion(self, visit: Visit, finished: Finished, task: _Task) -> Completion:
        for fault in finished.faults:
            self._stats.error(fault.url, fault.kind, fault.message)
        item, judged, unread = finished.item, finished.filtered, finished.unread
        self.filled_for_filter |= judged.filled if judged else set()
        if isinstance(item, Unreadable):
            return Completion(item)
        if judged and not judged.is_kept:
            return Completion(self._left_out(judged, item.unconverted))
        if unread and self._cannot_do_without(visit, finished):
            return Completion(None, stays_due=True)
        if self._transformer:
            return self._transformed(visit, item, self._transformer, finished.is_repeatable)
        answers = (*task.answers.values(), *finished.faults)
        # A look-up table must not be copied for every record.
        keys = {name: value for name, value in item.temporary.items() if name in self._source.key}
        return Completion(
            self._parser.masked(replace(item, temporary=keys)),
            unread=unread,
            stays_due=any(isinstance(each, Unanswered) for each in answers),
            may_ask_if_changed=finished.is_repeatable,
        )

    def _cannot_do_without(self, visit: Visit, finished: Finished) -> bool:
        """Whether no sound record can be made, now that some of its fields are unread."""
        source, known = self._source, visit.known
        if self._transformer or finished.unread.intersection(source.key):
            return True
        required = {each.name for each in (*source.listing_fields, *source.fields) if each.required}
        if known is None or known.removed_at or not known.crawled_at:
            return finished.is_undecided or bool(finished.unread & required)
        return False

    def _transformed(
        self, visit: Visit, item: Item, transformer: Transformer, is_repeatable: bool
    ) -> Completion:
        position = visit.entry.position
        page = visit.page or (position.page if position else Page(visit.entry.page_url, b""))
        self._stats.count_unconverted(item.unconverted)
        made = self._parser.interruptible(transformer.apply, item, page)
        if isinstance(made, Unreadable):
            return Completion(made)
        if made == ():
            return Completion(LeftOut())
        mask = self._parser.masked
        return Completion(
            mask(made) if isinstance(made, Item) else tuple(map(mask, made)),
            may_ask_if_changed=is_repeatable and not self._finisher.makes_requests,
        )
