"""What a run has counted and seen so far."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from bylgja.config.source import Source
from bylgja.crawl.log import RunLog
from bylgja.crawl.samples import Samples
from bylgja.model.extraction import Entry, Step, Unconverted
from bylgja.model.fetching import Page, Refused
from bylgja.model.records import Record, Value
from bylgja.model.runs import ERRORS_KEPT, Run, RunError
from bylgja.model.text import count_of, shorten

Topic = Literal["gone", "robots", "offsite", "bad_link", "duplicate", "bare_end"]

_TOPICS: dict[Topic, tuple[str, str]] = {
    "gone": ("page", "answered 404 or 410"),
    "robots": ("page", "forbidden by robots.txt"),
    "offsite": ("link", "outside request.allowed_domains, not followed"),
    "bad_link": ("link", "passed over"),
    "duplicate": ("item", "with the key of an earlier, different item, which was kept"),
    "bare_end": ("listing page", "had no items, while stored records are no longer listed"),
}
_EXAMPLES_SHOWN = 3
_NOTES_LOGGED = 100
_LONGEST_MESSAGE = 1000


class Findings:
    def __init__(self, source: Source, log: RunLog, samples: Samples) -> None:
        self.samples = samples
        self._secrets = source.secrets
        self._log = log
        self.added = self.updated = self.changed = self.skipped = self.removed = 0
        self.errors: list[RunError] = []
        self.error_kinds: Counter[str] = Counter()
        self.first_errors: dict[str, RunError] = {}
        self.notes: Counter[Topic] = Counter()
        self.warnings: list[str] = []
        self.pages = 0  # fetched or confirmed, the held among them
        self.held_pages = self.held_blocked = self.held_removals = self.held_at_bare_end = 0
        self.held_fields: Counter[str] = Counter()
        self.held_sample = self.empty_sample = ""
        self._examples: defaultdict[Topic, list[str]] = defaultdict(list)
        self._unconverted: Counter[str] = Counter()
        self._first_unconverted: dict[str, str] = {}
        self._names = source.field_names
        self._filled: Counter[str] = Counter()
        self._uniform: dict[str, Value] = {}

    @property
    def processed(self) -> int:
        return self.added + self.updated

    @property
    def held(self) -> int:
        return self.held_pages + self.held_removals + self.held_at_bare_end

    def error(self, url: str | None, kind: str, message: str) -> RunError:
        error = RunError(url and self._shown(url), kind, self._shown(message))
        self._log.error(error)
        self.error_kinds[kind] += 1
        self.first_errors.setdefault(kind, error)
        if len(self.errors) < ERRORS_KEPT:
            self.errors.append(error)
        return error

    def saved_as(self, about: Step | Entry, page: Page | None) -> str:
        """Keep one of the first failing pages. Returns the words that name its file, if any."""
        file = page and self.samples.failed(about, page)
        return f" (page saved as {file})" if file else ""

    def note(self, topic: Topic, example: str) -> None:
        """Count something that is no fault of the run."""
        self.notes[topic] += 1
        if self.notes[topic] <= _NOTES_LOGGED:
            self._log.line("note", kind=topic, about=self._shown(example))
        if self.notes[topic] <= _EXAMPLES_SHOWN:
            self._examples[topic].append(shorten(self._shown(example), 200))

    def note_refusal(self, refused: Refused) -> bool:
        """False, with nothing counted, for the one refusal that is an error."""
        if refused.kind != "private_address":
            self.note("robots" if refused.kind == "robots" else "offsite", refused.url)
        return refused.kind != "private_address"

    def unconverted(self, values: Iterable[Unconverted]) -> None:
        for each in values:
            self._unconverted[each.field] += 1
            self._first_unconverted.setdefault(each.field, each.message)

    def page(self, record: Record) -> None:
        """Count a page's fields, whether or not the guard lets it through."""
        self.pages += 1
        self._filled.update(record.filled)
        if self.pages == 1:
            self._uniform = {name: record.values.get(name) for name in record.filled}
        for name in [n for n, value in self._uniform.items() if record.values.get(n) != value]:
            del self._uniform[name]

    def onto(self, run: Run) -> Run:
        """`run` with today's counts."""
        names = self._names if self.pages else ()
        return replace(
            run,
            records_added=self.added,
            records_updated=self.updated,
            records_changed=self.changed,
            records_skipped=self.skipped,
            records_removed=self.removed,
            records_held=self.held,
            coverage={name: round(self._filled[name] / self.pages, 4) for name in names},
            uniform_fields=tuple(sorted(self._uniform)) if self.pages > 1 else (),
            errors=tuple(self.errors),
            error_count=self.error_kinds.total(),
            warnings=tuple(map(self._shown, self._warnings())),
        )

    def about(self, topic: Topic) -> str:
        noun, predicate = _TOPICS[topic]
        more = ", …" if self.notes[topic] > _EXAMPLES_SHOWN else ""
        examples = ", ".join(self._examples[topic])
        return f"{count_of(self.notes[topic], noun)} {predicate}: {examples}{more}"

    def _warnings(self) -> Iterable[str]:
        yield from map(self.about, self.notes)
        for name, count in self._unconverted.items():
            first = self._first_unconverted[name]
            yield f"{name}: {count_of(count, 'value')} did not convert and became null: {first}"
        yield from self.warnings

    def _shown(self, text: str) -> str:
        return shorten(self._secrets.mask(text), _LONGEST_MESSAGE)
