"""Finishes a record: joins its further pages, applies the filter, and puts in its downloads.

Nothing here fetches. The caller is told what is wanted, and calls again with the answers.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

from bylgja.config.source import Field, FurtherPage, Source
from bylgja.extract.fields.fieldset import (
    RAW,
    RAW_LANGUAGE,
    Stage,
    is_computed,
    or_default,
    required_fault,
)
from bylgja.extract.further.filter import Filter, FilterResult
from bylgja.extract.further.pages import Absent, Answer, FurtherReader, MainPage, Need, Unanswered
from bylgja.extract.further.plan import further_plan, needs_of
from bylgja.model import urls
from bylgja.model.extraction import Entry, Item, Reading, Unconverted, Unreadable
from bylgja.model.fetching import Request
from bylgja.model.records import Value, Values, is_filled

# The answer for a file is a Reading whose values are the object that its field stores.
Answers = Mapping[Need, Answer]


@dataclass(frozen=True, slots=True)
class Finished:
    item: Item | Unreadable
    filtered: FilterResult | None = None  # None if the filter was not applied here
    unread: frozenset[str] = frozenset()  # the fields for which a request failed
    faults: tuple[Unanswered, ...] = ()  # the requests that could not even be made
    is_undecided: bool = False  # the filter needs one of the unread fields
    # Whether the stored record will hold all that its further requests were made from.
    is_repeatable: bool = True


@dataclass(slots=True)
class _Work:
    """One record's values, as far as the answers so far allow."""

    values: dict[str, Value]
    filled: set[str]
    unconverted: list[Unconverted]
    wanted: list[Need] = field(default_factory=list)
    waiting: set[str] = field(default_factory=set)
    unread: set[str] = field(default_factory=set)
    faults: list[Unanswered] = field(default_factory=list)
    lacks_file: bool = False


class Finisher:
    """For a source that has passed `checks.problems`. A method may be broken off and rerun."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.plan = plan = further_plan(source)
        self.filter = Filter(source.filter) if source.filter else None
        fields = {each.name: each for each in (*source.listing_fields, *source.fields)}
        self._defaults = {name: each.default for name, each in fields.items()}
        self._late = [step for step in plan.steps if isinstance(step, Field)]
        self._stages = {each.name: Stage(each) for each in self._late if is_computed(each)}
        # A stage that makes a look-up table of a page must not run again for every record.
        self._staged: dict[str, tuple[Reading, Value, list[Unconverted]]] = {}
        self._needs = [needs_of(step, source) for step in plan.steps]
        self.readers = {
            page.name: FurtherReader(page, [f for f in self._late if f.page == page.name], source)
            for page in source.pages
        }
        self.downloads = {name: each for name, each in fields.items() if each.has_download}
        self.makes_requests = bool(source.pages or self.downloads)

        names = self.filter.names if self.filter else frozenset()
        on_page = {*plan.main.page_names}
        self._filter_is_late = bool(names & plan.late_names)
        self._filter_is_listed = not (self._filter_is_late or names & on_page)
        self._filter_is_on_page = not (self._filter_is_late or names & {*source.listing_names})
        self._inputs = plan.inputs | (set() if self._filter_is_on_page else names - plan.late_names)
        listed = set(source.listing_names) - on_page
        self._has_stored_inputs = all(n in listed or not n.startswith("_") for n in self._inputs)

    # The filter

    def filters_listing(self, entry: Entry) -> bool:
        """Return whether the listing shows all that the filter needs."""
        if self.filter is None or self._filter_is_late or entry.is_from_library:
            return False
        return entry.is_whole or self._filter_is_listed

    def judge(self, values: Values) -> FilterResult | Unreadable:
        assert self.filter is not None
        return self.filter.judge(
            {n: or_default(values.get(n), self._defaults.get(n)) for n in self.filter.names}
        )

    def filters_page(self, entry: Entry, is_unchanged: bool = False) -> bool:
        """Return whether the filter is still to be applied once the main page is in."""
        if self.filter is None or self.filters_listing(entry):
            return False
        if self.filter.names & self.unknown_to(entry):
            return False
        return not (is_unchanged and self._filter_is_on_page)

    # A record

    def unknown_to(self, entry: Entry) -> set[str]:
        """Return the listing fields that a library URL lacks, because no listing shows it."""
        main = self.plan.main
        names = set(main.listing_names if entry.is_from_library else ())
        return names.difference(entry.values, main.page_names)

    def finish(
        self,
        item: Item,
        main: MainPage,
        answers: Answers,
        is_filtered: bool,
        unknown: Collection[str] = (),
    ) -> Finished | list[Need]:
        """Return the finished record, or what must be requested before it can go on.

        Nothing is requested for a record that the filter can already leave out. The fields that
        need one of the `unknown` values count as unread.
        """
        work = _Work({**item.values, **item.temporary}, set(item.filled), list(item.unconverted))
        work.unread.update(unknown)
        judged = self.judge(work.values) if is_filtered and not self._filter_is_late else None
        if not _is_left_out(judged):
            self._join(work, main, answers)
        is_undecided = False
        if self.filter and is_filtered and self._filter_is_late:
            is_undecided = bool(self.filter.names & work.unread)
            if not (is_undecided or self.filter.names & work.waiting):
                judged = self.judge(work.values)
        if isinstance(judged, Unreadable):
            return Finished(judged)
        if _is_left_out(judged):
            return Finished(self._item(item, work), judged)
        if work.wanted:
            return work.wanted
        if fault := self._required_fault(work):
            return Finished(fault, judged, faults=tuple(work.faults))
        for name, rule in self.downloads.items():
            self._download(work, name, rule, main, answers, is_undecided)
        if work.wanted:
            return list(dict.fromkeys(work.wanted))
        return Finished(
            self._item(item, work),
            judged,
            frozenset(work.unread),
            tuple(work.faults),
            is_undecided,
            self._is_repeatable(work, main),
        )

    def with_file_urls(self, stored: Values) -> dict[str, Value]:
        """Return stored values with the URL in place of each download, as the page gave them."""

        def url_of(file: Value) -> Value:
            return file.get("url") if isinstance(file, dict) else file

        return {
            name: _with_files(self.downloads[name], value, url_of)
            if name in self.downloads
            else value
            for name, value in stored.items()
        }

    def _join(self, work: _Work, main: MainPage, answers: Answers) -> None:
        raw = {n.removeprefix(RAW): v for n, v in work.values.items() if n.startswith(RAW)}
        language = work.values.get(RAW_LANGUAGE)
        on_main = Reading(main.url, raw, language if isinstance(language, str) else None)
        pages: dict[str | None, Answer | None] = {None: on_main}
        for step, needs in zip(self.plan.steps, self._needs, strict=True):
            if isinstance(step, FurtherPage):
                if needs & work.unread:
                    pages[step.name] = Unanswered(main.url, "", "")
                else:
                    is_ready = not needs & work.waiting
                    pages[step.name] = self._answer(work, step, main, answers) if is_ready else None
                continue
            answer = pages[step.page]
            if isinstance(answer, Unanswered) or needs & work.unread:
                work.unread.add(step.name)
            elif answer is None or needs & work.waiting:
                work.waiting.add(step.name)
            else:
                reading = answer if isinstance(answer, Reading) else Reading(main.url, {})
                self._put(work, step, reading)

    def _answer(
        self, work: _Work, page: FurtherPage, main: MainPage, answers: Answers
    ) -> Answer | None:
        wanted = self.readers[page.name].wanted(work.values, main)
        if wanted is None:
            return Absent(main.url)
        if isinstance(wanted, Unanswered):
            work.faults.append(wanted)
            return wanted
        if wanted not in answers:
            work.wanted.append(wanted)
        return answers.get(wanted)

    def _put(self, work: _Work, rule: Field, reading: Reading) -> None:
        name = rule.name
        value = reading.values.get(name, [] if rule.multiple else None)
        # The failure of a nested field is named after its path.
        work.unconverted += [u for u in reading.unconverted if f"{u.field}.".startswith(f"{name}.")]
        if stage := self._stages.get(name):
            last = self._staged.get(name)
            if last is None or last[0] is not reading or stage.needs:
                last = reading, *stage.run(value, work.values, reading.url, reading.language)
                self._staged[name] = last
            _, value, failures = last
            work.unconverted += failures
        if is_filled(value):
            work.filled.add(name)
        if is_filled(value) or name not in work.filled:  # Or the listing's value stands.
            work.values[name] = or_default(value, rule.default)

    def _required_fault(self, work: _Work) -> Unreadable | None:
        for rule in self._late:
            if rule.required and rule.name not in work.filled | work.unread:
                return required_fault(rule.name, work.unconverted)
        return None

    def _download(
        self,
        work: _Work,
        name: str,
        rule: Field,
        main: MainPage,
        answers: Answers,
        is_undecided: bool,
    ) -> None:
        def file_at(url: Value) -> Value:
            if not (isinstance(url, str) and urls.is_web(url)):
                return None
            request = Request(urls.without_fragment(url), "file", from_public=main.is_public)
            answer = answers.get(wanted := Need(None, request))
            if isinstance(answer, Reading):
                return dict(answer.values)
            if isinstance(answer, Unanswered) or is_undecided:
                work.unread.add(name)
            elif answer is None:
                work.wanted.append(wanted)
            work.lacks_file = True
            return None

        if name in work.filled and name not in work.unread:
            work.values[name] = value = _with_files(rule, work.values[name], file_at)
            work.filled -= set() if is_filled(value) else {name}

    def _item(self, item: Item, work: _Work) -> Item:
        names = dict.fromkeys((*self._source.field_names, *item.values))
        values = {name: work.values.get(name) for name in names}
        return replace(
            item,
            values=values,
            filled=frozenset(work.filled & values.keys()),
            temporary={
                name: value
                for name, value in work.values.items()
                if name not in values and not name.startswith((RAW, RAW_LANGUAGE))
            },
            unconverted=tuple(
                replace(u, field=u.field.removeprefix(RAW)) for u in work.unconverted
            ),
        )

    def _is_repeatable(self, work: _Work, main: MainPage) -> bool:
        if work.unread or work.lacks_file or not self._has_stored_inputs:
            return False
        if not self._source.secrets.values:
            return True
        # A value that is stored with a secret masked cannot be sent again.
        used = [work.values.get(name) for name in self._inputs]
        used += [main.url] if self._source.pages else []
        is_masked = any(self._source.secrets.mask(repr(each)) != repr(each) for each in used)
        return not (is_masked or any("${" in repr(work.values.get(n)) for n in self.downloads))


def _is_left_out(judged: FilterResult | Unreadable | None) -> bool:
    return isinstance(judged, Unreadable) or (judged is not None and not judged.is_kept)


def _with_files(rule: Field, value: Value, change: Callable[[Value], Value]) -> Value:
    """Return the value with `change` applied to each part of it that is marked `download`."""
    if isinstance(value, list):
        parts = (_with_files(rule, each, change) for each in value)
        return [each for each in parts if each is not None]
    if rule.download:
        return change(value)
    if not isinstance(value, dict):
        return value
    inner = {each.name: each for each in rule.fields if each.has_download}
    return {n: _with_files(inner[n], v, change) if n in inner else v for n, v in value.items()}
