"""What a run has counted so far, and the status, cause and next step that follow from it."""

import json
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

from bylgja.config.source import Source
from bylgja.crawl.guard.doubts import FAULT_WORDS, RULE_KINDS, Doubt
from bylgja.crawl.guard.rules import Loss
from bylgja.crawl.job import Job
from bylgja.crawl.log import RunLog
from bylgja.crawl.samples import Samples
from bylgja.crawl.visits import TARGET_WORDS, TargetKind
from bylgja.model import clock
from bylgja.model.causes import crawl_again, next_step
from bylgja.model.extraction import Entry, Step, Unconverted
from bylgja.model.fetching import Page, Refused
from bylgja.model.records import Record, Value
from bylgja.model.runs import ERRORS_KEPT, Cause, Example, Run, RunError, Status, Suspect
from bylgja.model.text import count_of, shorten

Topic = Literal["gone", "gone_when", "robots", "offsite", "bad_link", "duplicate", "bare_end"]

_TOPICS: dict[Topic, tuple[str, str]] = {
    "gone": ("page", "answered 404 or 410"),
    "gone_when": ("page", "matched gone_when, which counts as a 404"),
    "robots": ("page", "forbidden by robots.txt"),
    "offsite": ("link", "outside request.allowed_domains, not followed"),
    "bad_link": ("link", "passed over"),
    "duplicate": ("item", "with the key of an earlier, different item, which was kept"),
    "bare_end": ("listing page", "had no items, while stored records are no longer listed"),
}
_EXAMPLES_SHOWN = 3
_NOTES_LOGGED = 100
_LONGEST_MESSAGE = 1000
_LONGEST_EXAMPLE = 200
_MOST_HELD_IN_A_SUCCESS = 2  # So few held records, among more good ones, are only a warning.

_CAUSE_OF_ERROR: dict[str, Cause] = {
    "rate_limited": "rate_limited",
    "blocked": "blocked",
    "login_failed": "login_failed",
    "robots": "robots",
    "timeout": "timeout",
    "too_large": "config",
    "offsite": "config",
    "private_address": "config",
    "browser": "config",
    "parse": "layout_changed",
    "no_fields": "layout_changed",
    "required": "layout_changed",
    "key": "layout_changed",
    "empty_page": "layout_changed",
    "incomplete_listing": "incomplete_listing",
}
# For these errors, the usual next step of their cause would mislead.
_ADVICE_ON_ERROR = {
    "timeout": "If the site is just slow, raise request.timeout",
    "too_large": "If the pages are rightly that large, raise request.max_bytes",
    "parse": "Look at the saved page: it is not what the config expects",
}


class RunStats:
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
        self.pages = 0  # Those fetched or confirmed by a 304, including the held ones.
        self.held_pages = self.held_blocked = self.held_removals = self.held_for_empty_page = 0
        self.held_fields: Counter[str] = Counter()
        self.held_for_loss = self.held_for_values = 0
        self.suspects: dict[tuple[str, str], Suspect] = {}
        self.misdirected: dict[TargetKind, Suspect] = {}
        self.held_sample = self.empty_sample = ""
        self._examples: defaultdict[Topic, list[str]] = defaultdict(list)
        self._unconverted: Counter[str] = Counter()
        self._first_unconverted: dict[str, str] = {}
        self._names = source.field_names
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

    def count_page(self, record: Record) -> None:
        """Count a page's fields, whether or not the guard lets it through."""
        self.pages += 1
        self._filled.update(record.filled)
        if self.pages == 1:
            self._uniform = {name: record.values.get(name) for name in record.filled}
        for name in [n for n, value in self._uniform.items() if record.values.get(n) != value]:
            del self._uniform[name]

    def count_held(
        self, url: str, loss: Loss | None, faults: Sequence[Doubt], saved_as: str
    ) -> str:
        """Count a record that the guard holds, and return the reason in a few words."""
        self.held_pages += 1
        self.held_sample = self.held_sample or saved_as
        self.held_for_values += any(fault.kind != "moved" for fault in faults)
        for fault in faults:
            suspect = self.suspects.get(key := (fault.field, fault.kind), Suspect(*key, 0, ()))
            example = Example(url, _shortened(fault.stored), _shortened(fault.read))
            examples = (*suspect.examples, example)[:_EXAMPLES_SHOWN]
            self.suspects[key] = replace(suspect, count=suspect.count + 1, examples=examples)
        if loss is None:
            return f"{faults[0].field} {FAULT_WORDS[faults[0].kind]}"
        self.held_for_loss += 1
        self.held_blocked += loss.looks_blocked
        self.held_fields.update(loss.fields)
        return f"it lacks {', '.join(sorted(loss.fields))}"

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
                yield f"{name} matched on no page. Check it with: bylgja preview --source {self._source}"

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


def status_of(run: Run, stats: RunStats, source: Source) -> Status:
    done = stats.processed + stats.skipped
    is_held = stats.held and (stats.held > _MOST_HELD_IN_A_SUCCESS or stats.held >= done)
    is_held = is_held or any(kind in RULE_KINDS for _, kind in stats.suspects)
    is_flawless = not (stats.errors or is_held or run.stopped_by in ("timeout", "signal"))
    if done:
        return "success" if is_flawless else "partial"
    may_be_empty = source.health.min_items == 0 or run.mode == "retry"
    return "success" if is_flawless and may_be_empty else "failed"


def finished_run(run: Run, stats: RunStats, job: Job) -> Run:
    """Return `run` with its final counts and status, and its cause if it was not a success."""
    status = status_of(run, stats, job.source)
    run = replace(
        stats.applied_to(run),
        status=status,
        finished_at=clock.now(),
        complete=run.complete and status != "failed",
    )
    run = replace(run, warnings=run.warnings + tuple(stats.unmatched_fields()))
    if status == "success":
        held = (f"{_about_held(stats)} They stay due.",) if stats.held else ()
        return replace(run, warnings=run.warnings + held)
    # The next step after a retry of library URLs must name the library too.
    like = replace(run, mode="library") if job.is_library else run
    cause, detail, step = _explained(like, stats)
    return replace(run, cause=cause, detail=detail, next_step=step or next_step(cause, like))


def _explained(run: Run, stats: RunStats) -> tuple[Cause | None, str, str | None]:
    """Return the cause, the evidence, and a next step if the cause's usual one does not fit."""
    if stats.held and stats.held >= run.error_count:
        if 2 * _count_misdirected(stats) > stats.held:
            return _explained_redirects(run, stats)
        is_blocked = 2 * stats.held_blocked > stats.held
        is_wrong = stats.held_for_values and 2 * stats.held_for_values >= stats.held_pages
        reason: Cause = "wrong_values" if is_wrong else "layout_changed"
        return "blocked" if is_blocked else reason, _about_held(stats), None
    if run.stopped_by == "signal":
        return None, "A signal stopped it. What it had fetched is stored.", None
    if run.stopped_by == "timeout":
        limit = clock.format_duration(run.timeout_seconds)
        stuck = stats.first_errors.get("stuck")
        where = f" It was stuck reading {stuck.url}." if stuck else ""
        return "timeout", f"It reached its timeout of {limit}.{where}", None
    if stats.errors:
        return _about_errors(run, stats)
    for topic in ("robots", "offsite", "gone", "gone_when"):
        if stats.notes[topic]:
            cause: Cause = "robots" if topic == "robots" else "zero_items"
            return cause, f"Nothing was stored. {stats.about(topic)}", None
    return "zero_items", f"The listing gave no items{stats.empty_sample}.", None


def _count_misdirected(stats: RunStats) -> int:
    return sum(suspect.count for suspect in stats.misdirected.values())


def _explained_redirects(run: Run, stats: RunStats) -> tuple[Cause, str, str]:
    kind = max(stats.misdirected, key=lambda each: stats.misdirected[each].count)
    config, crawl = f"configs/{run.source}.json", crawl_again(run)
    if kind in ("login", "consent"):
        advice = f"Set request.login, or the site's cookie in request.cookies, in {config}"
        return "blocked", _about_held(stats), f"{advice}. Then: {crawl} --retry-failed"
    step = f"Open the example in a browser. Once the site is mended: {crawl} --retry-failed"
    if kind in ("shared", "unrelated"):
        step += (
            f". If that page means that an item is gone, describe it with gone_when in {config}. "
            f"If it is the right page: {crawl} --accept"
        )
    return "wrong_values", _about_held(stats), step


def _about_errors(run: Run, stats: RunStats) -> tuple[Cause, str, str | None]:
    kind, _ = stats.error_kinds.most_common(1)[0]
    first = stats.first_errors[kind]
    cause = _CAUSE_OF_ERROR.get(kind, "unreachable")
    detail = f"{count_of(run.error_count, 'error')}, such as {first.url}: {first.message}"
    if stats.held:
        detail += f" {_about_held(stats)}"
    advice = _ADVICE_ON_ERROR.get(kind)
    return cause, detail, advice and f"{advice}. Then: {crawl_again(run)} --retry-failed"


def _about_suspects(stats: RunStats) -> str:
    suspects = sorted(stats.suspects.values(), key=lambda each: -each.count)
    held = stats.held_pages - _count_misdirected(stats)
    sentences = [f"Held {count_of(held, 'record')}{stats.held_sample}."]
    for suspect in suspects[:_EXAMPLES_SHOWN]:
        example = suspect.examples[0]
        stored, read = (_quoted(each) for each in (example.stored, example.read))
        values = f"read {read}" if example.stored is None else f"stored {stored}, read {read}"
        sentences.append(
            f"On {suspect.count:,} of {count_of(stats.pages, 'page')}, {suspect.field} "
            f"{FAULT_WORDS[suspect.kind]} ({values} at {example.url})."
        )
    return " ".join(sentences)


def _quoted(value: Value) -> str:
    return shorten(json.dumps(value, ensure_ascii=False), 80)


def _shortened(value: Value) -> Value:
    """Keep an example small enough for the run record."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return value if len(text) <= _LONGEST_EXAMPLE else shorten(text, _LONGEST_EXAMPLE)


def _about_held(stats: RunStats) -> str:
    parts = [
        f"Held {count_of(suspect.count, 'record')} whose URL redirects to {TARGET_WORDS[kind]} "
        f"({suspect.examples[0].url} leads to {suspect.examples[0].read})."
        for kind, suspect in stats.misdirected.items()
    ]
    if stats.suspects:
        parts.append(_about_suspects(stats))
    if stats.held_for_loss:
        fields = ", ".join(
            f"{name} on {count:,} of {stats.pages:,}"
            for name, count in sorted(stats.held_fields.items(), key=lambda p: (-p[1], p[0]))
        )
        held = count_of(stats.held_for_loss, "record")
        is_blocked = stats.held_blocked == stats.held_for_loss
        why = "block pages came in their place" if is_blocked else "usual fields are missing"
        parts.append(f"Held {held}, because {why}: {fields} pages{stats.held_sample}.")
    if stats.held_removals:
        held = count_of(stats.held_removals, "record")
        parts.append(f"Held the removal of {held}, too large a share of the source.")
    if stats.held_for_empty_page:
        held = count_of(stats.held_for_empty_page, "record")
        parts.append(f"Held the removal of {held}: a listing page that had items is now empty.")
    return " ".join(parts)
