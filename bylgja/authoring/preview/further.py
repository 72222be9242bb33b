"""Previews a record's further pages, its filter and its transform. No file is downloaded."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

from bylgja.config.source import Source
from bylgja.crawl.samples import saved_name
from bylgja.extract.further.filter import FilterResult
from bylgja.extract.further.finisher import Finished, Finisher
from bylgja.extract.further.pages import Absent, Answer, MainPage, Need, PagesRead, Unanswered
from bylgja.extract.further.transform import Transformer
from bylgja.model.extraction import Entry, Item, Reading, Unreadable
from bylgja.model.fetching import Failed, NotModified, Outcome, Page, Request
from bylgja.model.records import Values
from bylgja.store.pages import Pages

Fetch = Callable[[Request], Outcome]

_MOST_PAGES = 3
_NOT_SAVED = "no answer to this request is saved"
_FILE_KEYS = ("path", "sha256", "bytes", "content_type")


def from_saved(source: Source, pages: Pages) -> Fetch:
    """Return a stand-in for the site, which answers with the further pages that runs have saved."""
    saved = {each.key: each.page for each in pages.load("further").values() if not each.is_cut}

    def fetch(request: Request) -> Outcome:
        return saved.get(saved_name(request, source)) or Failed(request.url, "stopped", _NOT_SAVED)

    return fetch


@dataclass(slots=True)
class FurtherView:
    item: Item
    pages: dict[str, Page] = field(default_factory=dict)  # the first of each further page, by name
    whys: dict[str, str] = field(default_factory=dict)  # by field, where its page explains it
    unsure: set[str] = field(default_factory=set)  # a crawl may give these fields other values
    problem: str | None = None
    left_out: str | None = None  # why a crawl would count it as filtered
    made: tuple[Values, ...] | None = None  # the transform's records


class FurtherPreviewer:
    """`source` has no required fields. Raises BylgjaError if the transform cannot be loaded."""

    def __init__(self, source: Source, fetch: Fetch) -> None:
        self._source = source
        self._fetch = cache(fetch)
        self._finisher = Finisher(source)
        self._transformer = Transformer(source) if source.transform else None

    def passes(self, entry: Entry) -> bool:
        """Return False if the filter leaves the item out by its listing alone."""
        return _why_left_out(self._judge_listing(entry)) is None

    def view(self, entry: Entry, item: Item, page: Page | None, is_sound: bool) -> FurtherView:
        """`item` has the main page's values. Unless it `is_sound`, it is not transformed."""
        view, finisher = FurtherView(item), self._finisher
        judged = self._judge_listing(entry)
        if _why_left_out(judged) is None:
            is_public = entry.is_public or bool(page and page.is_public)
            main = MainPage(page.url if page else entry.page_url, is_public)
            finished = self._finished(view, main, finisher.filters_page(entry))
            judged = finished.item if isinstance(finished.item, Unreadable) else finished.filtered
        if isinstance(judged, Unreadable):
            view.problem = judged.message
        view.left_out = _why_left_out(judged)
        if self._transformer and is_sound and not (view.problem or view.left_out):
            listing = entry.position.page if entry.position else Page(entry.page_url, b"")
            self._transform(view, self._transformer, page or listing)
        return view

    def _judge_listing(self, entry: Entry) -> FilterResult | Unreadable | None:
        finisher = self._finisher
        is_listed = finisher.filters_listing(entry) and bool(entry.values)
        return finisher.judge(entry.values) if is_listed else None

    def _finished(self, view: FurtherView, main: MainPage, is_filtered: bool) -> Finished:
        answers: dict[Need, Answer] = {}
        while isinstance(
            done := self._finisher.finish(view.item, main, answers, is_filtered), list
        ):
            answers |= {wanted: self._answer(view, wanted) for wanted in done}
        if isinstance(done.item, Unreadable) or _why_left_out(done.filtered):
            view.item = done.item if isinstance(done.item, Item) else view.item
            return done
        view.item = done.item
        view.unsure |= done.unread | self._source.download_names
        by_page = {wanted.page: answer for wanted, answer in answers.items()}
        for rule in (*self._source.listing_fields, *self._source.fields):
            if rule.page and (why := _why_unread(rule.page, by_page.get(rule.page), done)):
                view.whys[rule.name] = why
            elif rule.name in done.unread:
                view.whys[rule.name] = "it needs a field whose page could not be read"
            elif rule.has_download and rule.name in view.item.filled:
                view.whys[rule.name] = "a crawl downloads the file, but preview does not"
        return done

    def _answer(self, view: FurtherView, wanted: Need) -> Answer:
        if wanted.page is None:
            url = wanted.request.url
            return Reading(url, {"url": url, **dict.fromkeys(_FILE_KEYS)})
        reader = self._finisher.readers[wanted.page]
        read: PagesRead | Answer = reader.start(wanted)
        while isinstance(read, PagesRead):
            outcome = self._fetch(read.step.request) if read.step.number < _MOST_PAGES else None
            is_unsaved = isinstance(outcome, Failed) and outcome.message == _NOT_SAVED
            if outcome is None or (is_unsaved and read.readings):
                why = f"these are from the first {read.step.number} of its pages; a crawl reads on"
                lists = [n for n, v in read.readings[0].values.items() if isinstance(v, list)]
                view.whys |= dict.fromkeys(lists, why)
                view.unsure |= self._finisher.plan.late_names
                return read.so_far()
            assert not isinstance(outcome, NotModified)
            if isinstance(outcome, Page):
                view.pages.setdefault(wanted.page, outcome)
            read = reader.advance(read, outcome)
        return read

    def _transform(self, view: FurtherView, transformer: Transformer, page: Page) -> None:
        made = transformer.apply(view.item, page)
        if isinstance(made, Unreadable):
            view.problem = made.message
        elif made == ():
            view.left_out = "the transform returns no record"
        else:
            items = (made,) if isinstance(made, Item) else made
            view.made = tuple({**each.values, **each.temporary} for each in items)


def _why_left_out(judged: FilterResult | Unreadable | None) -> str | None:
    if not isinstance(judged, FilterResult) or judged.is_kept:
        return None
    empty = f", with {', '.join(sorted(judged.empty))} empty" if judged.empty else ""
    return f"it fails the filter{empty}"


def _why_unread(name: str, answer: Answer | None, finished: Finished) -> str | None:
    if isinstance(answer, Unanswered):
        return f"{answer.url} could not be read: {answer.message}"
    if isinstance(answer, Absent):
        return f"{answer.url} answered 404 or 410"
    if answer is not None:
        return None
    faults = (each.message for each in finished.faults if each.message.startswith(f"pages.{name}:"))
    return next(faults, f"pages.{name} was not requested: its link, or a field for it, is empty")
