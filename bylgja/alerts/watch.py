"""Applies a source's `watch` rules to its new changes, and stores a digest for each run.

A cursor in the database holds the id of the last change that the rules have seen.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby

from bylgja.alerts.incidents import plain_message
from bylgja.config.inheritance import last_edited_at
from bylgja.config.source import Source, WatchRule
from bylgja.health.history import is_trial
from bylgja.model import clock
from bylgja.model.alerts import REPAIR_TAKEN_BACK, Message
from bylgja.model.clock import iso
from bylgja.model.differences import Difference, differences
from bylgja.model.paths import field_of, is_part_of, picked
from bylgja.model.query import TIME_FIELDS, Condition, parse_condition
from bylgja.model.records import Change, Record, Value, Values, is_filled
from bylgja.model.runs import Run
from bylgja.model.terms import number_in
from bylgja.model.text import shorten
from bylgja.store.store import Store

MOST_LISTED = 20

_NAMING_FIELDS = ("title", "name", "headline", "link_text")
_LONGEST_VALUE = 100
_MOST_FIELDS_SHOWN = 4
_MOST_PARTS_SHOWN = 5
_ROUNDING = 1e-9  # so that 0.9 counts as 10% below 1.0 despite floating-point error

_RUNS_SEARCHED = 50


@dataclass(frozen=True, slots=True)
class WatchEvent:
    """A change, as the watch rules see it."""

    change: Change
    # A shallow run added the record earlier, and this event brings its detail page's fields.
    is_first_page_read: bool = False


def _first_page_events(change: Change) -> Iterator[WatchEvent]:
    """Yield the events for the first reading of a page whose record a shallow run added.

    Newly filled fields count as an addition, and fields whose values differ count as a change.
    """
    filled = {name: pair for name, pair in change.fields.items() if pair[0] is None}
    yield WatchEvent(change._replace(kind="added", fields=filled), is_first_page_read=True)
    if differing := {name: pair for name, pair in change.fields.items() if None not in pair}:
        yield WatchEvent(change._replace(fields=differing))


def _digest(
    source: Source, events: Iterable[WatchEvent], find: Callable[[str], Record | None]
) -> Message | None:
    """Return the digest of the matching events, or None if no rule matches.

    `find` looks up one of the source's records by its key.
    """
    rules = [(rule, tuple(map(parse_condition, rule.where))) for rule in source.watch]
    counts: Counter[str] = Counter()
    lines: list[str] = []
    for event in events:
        change = event.change
        record = cache(lambda change=change: _flat(change, find(change.key)))
        matched = [
            (rule, tests)
            for rule, tests in rules
            if _applies_to(rule, change)
            and (
                not event.is_first_page_read
                or any(field_of(test.fields[0], change.fields) for test in tests)
            )
            and all(test.holds(record()) for test in tests)
        ]
        if matched:
            counts[change.kind] += 1
            if counts.total() <= MOST_LISTED:
                lines += _describe(source, change, record(), matched)
    if not counts:
        return None
    if (more := counts.total() - MOST_LISTED) > 0:
        lines.append(f"And {more:,} more. See: bylgja changes --source {source.name}")
    title = f"{source.name}: {', '.join(f'{count:,} {kind}' for kind, count in counts.items())}"
    return plain_message("watch", [source.name], title, lines, source.secrets)


def _applies_to(rule: WatchRule, change: Change) -> bool:
    """Return whether the change matches the rule's `on`, `field` and `by_percent`.

    A removed record that returns counts as added.
    """
    if rule.on != ("added" if change.kind == "returned" else change.kind):
        return False
    return rule.field is None or bool(_watched_parts(rule, change))


def _watched_parts(rule: WatchRule, change: Change) -> list[Difference]:
    """Return the changed parts that match the rule's `field` and `by_percent`."""
    if rule.field is None or (name := field_of(rule.field, change.fields)) is None:
        return []
    parts = [
        each
        for part in differences(name, *change.fields[name])
        for each in _at_path(part, rule.field)
    ]
    if (wanted := rule.by_percent) is None:
        return parts
    numbers = (part for part in parts if part.path == rule.field)
    return [p for p in numbers if (_percent(p.old, p.new) or 0) / wanted >= 1 - _ROUNDING]


def _at_path(part: Difference, path: str) -> Iterator[Difference]:
    """Yield the part if it is within the path, or what it changed there if it contains the path."""
    if is_part_of(part.path, path):
        yield part
    elif part.kind == "changed" and is_part_of(path, part.path):
        rest = path[len(part.path) + 1 :]
        old, new = picked(part.old, rest), picked(part.new, rest)
        if old != new and (is_filled(old) or is_filled(new)):
            yield Difference(path, f"{part.label}.{rest}", old, new)


def _percent(old: Value, new: Value) -> float | None:
    before, after = _number(old), _number(new)
    if not before or after is None:
        return None
    return 100 * (after - before) / abs(before)


def _number(value: Value) -> float | None:
    number = number_in(value) if isinstance(value, str) else value
    if isinstance(number, bool) or not isinstance(number, int | float):
        return None
    return float(number) if abs(number) < 1e300 else None


def _flat(change: Change, record: Record | None) -> Values:
    """Return the record as `--where` sees it, with the values that this change gave it."""
    times = {name: getattr(record, name[1:], None) for name in TIME_FIELDS}
    return {
        **(record.values if record else {}),
        **{name: new for name, (_, new) in change.fields.items()},
        **{name: iso(at) if at else None for name, at in times.items()},
        "_source": change.source,
        "_vertical": record.vertical if record else None,
        "_key": change.key,
        "_url": change.url,
    }


def _describe(
    source: Source,
    change: Change,
    record: Values,
    matched: Sequence[tuple[WatchRule, tuple[Condition, ...]]],
) -> Iterable[str]:
    def shown(value: Value) -> str:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return shorten(source.secrets.mask(text), _LONGEST_VALUE)

    texts = (record.get(name) for name in (*_NAMING_FIELDS, *source.field_names))
    name = next((text for text in texts if isinstance(text, str) and text.strip()), change.key)
    yield f"{change.kind}: {shown(name)}"
    tested = [
        path
        for rule, tests in matched
        for path in (rule.field, *(test.fields[0] for test in tests))
        if path and field_of(path, record)
    ]
    differing = change.fields if change.kind == "changed" else {}
    watched = [part for rule, _ in matched for part in _watched_parts(rule, change)]
    paths = dict.fromkeys(field_of(path, differing) or path for path in (*tested, *differing))
    for path in list(paths)[:_MOST_FIELDS_SHOWN]:
        if path not in differing:
            yield f"  {path}: {shown(picked(record, path))}"
            continue
        # The parts that raised the alert come first, so that they are never the ones left out.
        first = (part for part in watched if field_of(part.path, differing) == path)
        parts = {part.label: part for part in (*first, *differences(path, *differing[path]))}
        for part in list(parts.values())[:_MOST_PARTS_SHOWN]:
            yield f"  {shown(part.label)}: {_about_part(part, shown)}"
        if (more := len(parts) - _MOST_PARTS_SHOWN) > 0:
            yield f"  {path}: and {more:,} more"
    yield f"  {change.url}"


def _about_part(part: Difference, shown: Callable[[Value], str]) -> str:
    if part.kind == "reordered":
        return part.kind
    if part.kind != "changed":
        return f"{part.kind} {shown(part.new or part.old)}"
    percent = _percent(part.old, part.new)
    return (
        f"{shown(part.old)} → {shown(part.new)}{'' if percent is None else f' ({percent:+.1f}%)'}"
    )


def store_digests(store: Store, source: Source) -> Iterator[Message]:
    """Store and yield one digest for each finished run that has a matching change.

    The cursor moves in the same transaction that stores the digest.
    """
    cursor = store.alerts.cursors().get(source.name)
    if cursor is None:
        cursor = _start_watching(store, source)
    changes = store.changes.select([source.name], after=cursor)
    for run_id, group in groupby(changes, lambda change: change.run_id):
        run = store.runs.get(run_id)
        if run and run.status == "running":
            return
        reader = _EventReader(store, group)
        message = _digest(source, reader, lambda key: store.records.find(source.name, key))
        with store.transaction():
            if store.alerts.cursors().get(source.name) != cursor:  # another process got here first
                return
            store.alerts.set_cursor(source.name, cursor := reader.last_id)
            if message:
                store.alerts.add(message, clock.now())
        if message:
            yield message


class _EventReader:
    """Turns changes into watch events, and remembers the id of the last change that it read.

    The additions of a source's initial run are left out. So are the events of an undo, and of a
    repair that was taken back, which are not changes on the site.
    """

    def __init__(self, store: Store, changes: Iterable[Change]) -> None:
        self._store, self._changes = store, changes
        self._run = cache(store.runs.get)
        self._is_initial = cache(lambda run_id: _is_initial_run(store, self._run(run_id)))
        self.last_id = 0

    def __iter__(self) -> Iterator[WatchEvent]:
        for change in self._changes:
            self.last_id = change.id or 0
            run = self._run(change.run_id)
            if run and (run.mode == "undo" or REPAIR_TAKEN_BACK in run.warnings):
                continue
            added_by = self._added_by_shallow_run(change)
            for event in _first_page_events(change) if added_by else [WatchEvent(change)]:
                if event.change.kind != "added" or not self._is_initial(added_by or change.run_id):
                    yield event

    def _added_by_shallow_run(self, change: Change) -> str | None:
        """If this change is the first reading of a record's page, return the id of the shallow run
        that added the record.
        """
        is_filled = any(old is None for old, _ in change.fields.values())
        if change.kind != "changed" or not is_filled or self._is_shallow(change):
            return None
        history = self._store.changes.select([change.source], key=change.key)
        earlier = [each for each in history if (each.id or 0) < self.last_id]
        return earlier[0].run_id if earlier and all(map(self._is_shallow, earlier)) else None

    def _is_shallow(self, change: Change) -> bool:
        run = self._run(change.run_id)
        return run is not None and run.mode == "shallow"


def _start_watching(store: Store, source: Source) -> int:
    """Store and return the first cursor of a source.

    New rules apply to the latest run too, unless it finished before the config was last edited.
    """
    runs = (run for run in store.runs.recent(source.name) if run.status != "skipped")
    latest, written_at = next(runs, None), last_edited_at(source.file)
    if latest and latest.finished_at and written_at and latest.finished_at < written_at:
        latest = None
    earlier = (
        change.id or 0
        for change in store.changes.select([source.name], newest_first=True)
        if not (latest and change.run_id == latest.run_id)
    )
    cursor = next(earlier, 0)
    with store.transaction():
        cursor = store.alerts.cursors().get(source.name, cursor)
        store.alerts.set_cursor(source.name, cursor)
    return cursor


def _is_initial_run(store: Store, run: Run | None) -> bool:
    """Return whether this is the source's initial run, whose additions are not reported.

    Earlier failed runs do not count as the initial run. Nor do earlier trial runs, unless `run` is
    a trial too.
    """
    if run is None:
        return False
    stored = (
        *store.runs.recent(run.source, _RUNS_SEARCHED, status="success"),
        *store.runs.recent(run.source, _RUNS_SEARCHED, status="partial"),
    )
    return not any(
        each.sequence < run.sequence and (is_trial(run) or not is_trial(each)) for each in stored
    )
