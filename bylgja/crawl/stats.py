"""What a run has counted so far."""

import json
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

from bylgja.config.source import Source
from bylgja.crawl.log import RunLog
from bylgja.crawl.samples import Samples
from bylgja.crawl.visits import TARGET_WORDS, TargetKind
from bylgja.model.extraction import Entry, Step, Unconverted
from bylgja.model.fetching import Page, Refused
from bylgja.model.records import Record, Value
from bylgja.model.runs import ERRORS_KEPT, NEW_DESIGN, UNPRICED, Example, Run, RunError, Suspect
from bylgja.model.text import count_of, shorten

Topic = Literal[
    "gone",
    "gone_when",
    "robots",
    "offsite",
    "bad_link",
    "duplicate",
    "bare_end",
    "absent",
    "corrected",
    "unreadable",
    "new_design",
]

_TOPICS: dict[Topic, tuple[str, str]] = {
    "gone": ("page", "answered 404 or 410"),
    "absent": ("further request", "answered 404 or 410, which leaves the fields empty"),
    "gone_when": ("page", "matched gone_when, which counts as a 404"),
    "robots": ("page", "forbidden by robots.txt"),
    "offsite": ("link", "outside request.allowed_domains, not followed"),
    "bad_link": ("link", "passed over"),
    "duplicate": ("item", "with the key of an earlier, different item, which was kept"),
    "bare_end": ("listing page", "had no items, while stored records are no longer listed"),
    "corrected": ("value", "that release 1.0.0 misread, corrected with no event"),
    "unreadable": ("value", "that only release 1.0.0 could read, kept until the page changes"),
    "new_design": ("item page", NEW_DESIGN),
}
_FEW_UNPRICED, _UNPRICED_SHARE = 3, 0.4
_EXAMPLES_SHOWN = 3
_NOTES_LOGGED = 100
_LONGEST_MESSAGE = 1000
_LONGEST_EXAMPLE = 200


class RunStats:
    def __init__(self, source: Source, log: RunLog, samples: Samples) -> None:
        self.samples = samples
        self._secrets = source.secrets
        self._log = log
        self.added = self.updated = self.changed = self.skipped = self.removed = self.filtered = 0
        self.errors: list[RunError] = []
        self.error_kinds: Counter[str] = Counter()
        self.first_errors: dict[str, RunError] = {}
        self.notes: Counter[Topic] = Counter()
        self.warnings: list[str] = []
        self.pages = 0  # Those fetched or confirmed by a 304, including the held ones.
        self.held_pages = self.held_blocked = self.held_removals = self.held_for_empty_page = 0
        self.held_fields: Counter[str] = Counter()
        self.unpriced: Counter[str] = Counter()  # The sold-out items that lack each price.
        self.held_for_loss = self.held_for_values = 0
        self.suspects: dict[tuple[str, str], Suspect] = {}
        self.misdirected: dict[TargetKind, Suspect] = {}
        self.held_sample = self.empty_sample = ""
        self._examples: defaultdict[Topic, list[str]] = defaultdict(list)
        self._unconverted: Counter[str] = Counter()
        self._first_unconverted: dict[str, str] = {}
        # A transform decides which fields there are, so its records supply the names.
        self._has_transform = source.transform is not None
        names = source.health.required_fields if self._has_transform else source.field_names
        self._names = dict.fromkeys(names)
        self._source = shlex.quote(source.name)
        self.never_filled: Sequence[str] = ()  # The fields that no stored record has.
        self._filled: Counter[str] = Counter()
        self._uniform: dict[str, Value] = {}

    @property
    def processed(self) -> int:
        return self.added + self.updated

    @property
    def held(self) -> int:
        return self.held_pages + self.held_removals + self.held_for_empty_page

    def error(self, url: str | None, kind: str, message: str) -> RunError:
        error = RunError(url and self._shown(url), kind, self._shown(message))
        self._log.error(error)
        self.error_kinds[kind] += 1
        self.first_errors.setdefault(kind, error)
        if len(self.errors) < ERRORS_KEPT:
            self.errors.append(error)
        return error

    def save_failed_page(self, about: Step | Entry, page: Page | None) -> str:
        """Save one of the first failing pages, and return the words that name its file, if any."""
        file = page and self.samples.failed(about, page)
        return f" (page saved as {file})" if file else ""

    def note(self, topic: Topic, example: str) -> None:
        """Count something that becomes a warning, and not an error."""
        self.notes[topic] += 1
        if self.notes[topic] <= _NOTES_LOGGED:
            self._log.line("note", kind=topic, about=self._shown(example))
        if self.notes[topic] <= _EXAMPLES_SHOWN:
            self._examples[topic].append(shorten(self._shown(example), 200))

    def note_refusal(self, refused: Refused) -> bool:
        """Count a refusal as a warning. Return False for a private address, which is an error."""
        if refused.kind != "private_address":
            self.note("robots" if refused.kind == "robots" else "offsite", refused.url)
        return refused.kind != "private_address"

    def count_unconverted(self, values: Iterable[Unconverted]) -> None:
        for each in values:
            self._unconverted[each.field] += 1
            self._first_unconverted.setdefault(each.field, each.message)

    def has_unconverted(self, name: str) -> bool:
        return name in self._unconverted

    def count_page(self, record: Record) -> None:
        """Count a page's fields, whether or not the guard lets it through."""
        self.pages += 1
        self._filled.update(record.filled)
        if self._has_transform:
            self._names.update(dict.fromkeys(record.values))
        if self.pages == 1:
            self._uniform = {name: record.values.get(name) for name in record.filled}
        for name in [n for n, value in self._uniform.items() if record.values.get(n) != value]:
            del self._uniform[name]

    def count_held(self, saved_as: str, has_wrong_values: bool) -> None:
        self.held_pages += 1
        self.held_sample = self.held_sample or saved_as
        self.held_for_values += has_wrong_values

    def count_loss(self, fields: Iterable[str], looks_blocked: bool) -> None:
        """Count the usual fields that a held record lacks."""
        self.held_for_loss += 1
        self.held_blocked += looks_blocked
        self.held_fields.update(fields)

    def count_suspect(self, name: str, kind: str, url: str, stored: Value, read: Value) -> None:
        """Count a wrong value of a held record."""
        suspect = self.suspects.get((name, kind), Suspect(name, kind, 0, ()))
        example = Example(url, _shortened(stored), _shortened(read))
        examples = (*suspect.examples, example)[:_EXAMPLES_SHOWN]
        self.suspects[name, kind] = replace(suspect, count=suspect.count + 1, examples=examples)

    def count_misdirected(self, link: str, kind: TargetKind, target: str) -> str:
        """Count a record that is held for its redirect, and return the reason in a few words."""
        self.held_pages += 1
        suspect = self.misdirected.get(kind, Suspect("_url", f"redirect_{kind}", 0, ()))
        target = shorten(self._shown(target), _LONGEST_EXAMPLE)
        examples = (*suspect.examples, Example(link, link, target))[:_EXAMPLES_SHOWN]
        self.misdirected[kind] = replace(suspect, count=suspect.count + 1, examples=examples)
        return f"it redirects to {TARGET_WORDS[kind]}, {target}"

    def applied_to(self, run: Run) -> Run:
        """Return `run` with the current counts."""
        names = self._names if self.pages else ()
        suspects = (*self.suspects.values(), *self.misdirected.values())
        return replace(
            run,
            records_added=self.added,
            records_updated=self.updated,
            records_changed=self.changed,
            records_skipped=self.skipped,
            records_removed=self.removed,
            records_held=self.held,
            records_filtered=self.filtered,
            coverage={name: round(self._filled[name] / self.pages, 4) for name in names},
            uniform_fields=tuple(sorted(self._uniform)) if self.pages > 1 else (),
            suspects=tuple(sorted(suspects, key=lambda each: -each.count)),
            errors=tuple(self.errors),
            error_count=self.error_kinds.total(),
            warnings=tuple(map(self._shown, self._warnings())),
        )

    def unmatched_fields(self) -> Iterable[str]:
        """Yield a warning for each field that has a value on no page and in no stored record."""
        for name in self.never_filled if self.pages else ():
            if not (self._filled[name] or self._unconverted[name]):
                preview = f"bylgja preview --source {self._source}"
                yield f"{name} matched on no page. Check it with: {preview}"

    def about(self, topic: Topic) -> str:
        noun, predicate = _TOPICS[topic]
        more = ", …" if self.notes[topic] > _EXAMPLES_SHOWN else ""
        examples = ", ".join(self._examples[topic])
        return f"{count_of(self.notes[topic], noun)} {predicate}: {examples}{more}"

    def _warnings(self) -> Iterable[str]:
        yield from map(self.about, self.notes)
        for name, count in self.unpriced.items():
            if count > max(_FEW_UNPRICED, _UNPRICED_SHARE * self.pages):
                yield f"{name} {UNPRICED}: {count:,} of {count_of(self.pages, 'page')}"
        for name, count in self._unconverted.items():
            first = self._first_unconverted[name]
            yield f"{name}: {count_of(count, 'value')} did not convert and became null: {first}"
        yield from self.warnings

    def _shown(self, text: str) -> str:
        return shorten(self._secrets.mask(text), _LONGEST_MESSAGE)


def _shortened(value: Value) -> Value:
    """Keep an example small enough for the run record."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return value if len(text) <= _LONGEST_EXAMPLE else shorten(text, _LONGEST_EXAMPLE)
