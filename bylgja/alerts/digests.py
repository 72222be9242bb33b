"""Matches a run's changes against a source's `watch` rules, and writes the digests."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from bylgja.alerts.incidents import plain_message
from bylgja.alerts.moves import Lows, percent_moved
from bylgja.config.recipients import recipient_name
from bylgja.config.source import Source, WatchRule
from bylgja.model.alerts import SETTING, Audience, Message
from bylgja.model.clock import iso
from bylgja.model.differences import Difference, differences, differences_at
from bylgja.model.paths import field_of, picked
from bylgja.model.query import TIME_FIELDS, Condition, parse_condition
from bylgja.model.records import Change, Record, Value, Values, is_filled, title_in
from bylgja.model.templates import CHANGE_NAMES, fill_template
from bylgja.model.text import shorten
from bylgja.notify.routing import shares
from bylgja.store.store import Store

MOST_LISTED = 20

_LONGEST_VALUE = 100
_MOST_FIELDS_SHOWN = 4
_MOST_PARTS_SHOWN = 5
_ROUNDING = 1e-9  # so that 0.9 counts as 10% below 1.0 despite floating-point error


@dataclass(frozen=True, slots=True)
class WatchEvent:
    """A change, as the watch rules see it."""

    change: Change
    # A shallow run added the record earlier, and this event brings its detail page's fields.
    is_first_page_read: bool = False


@dataclass(frozen=True, slots=True)
class _RuleMatch:
    rule: WatchRule
    tests: tuple[Condition, ...]
    parts: Sequence[Difference]  # those that match the rule's `field`, `by_percent` and `lowest`


@dataclass(slots=True)
class _Digest:
    audience: Audience
    counts: Counter[str] = field(default_factory=Counter)
    lines: list[str] = field(default_factory=list)


def digests_of(store: Store, source: Source, events: Iterable[WatchEvent]) -> list[Message]:
    """Return a digest for each group of recipients, with the events that their rules match."""
    rules = [(rule, tuple(map(parse_condition, rule.where))) for rule in source.watch]
    lists = {
        number: [*map(recipient_name, rule.notify or source.notify)] or [SETTING]
        for number, rule in enumerate(source.watch)
    }
    digests = {
        numbers: _Digest(replace(audience, rules=tuple(source.watch[n].id for n in numbers)))
        for numbers, audience in shares(lists).items()
    }
    lows = Lows(store, source.name)
    for event in events:
        change = event.change
        record = cache(lambda c=change: _flat(c, store.records.find(source.name, c.key)))
        matches = [_match(rule, tests, event, record, lows) for rule, tests in rules]
        for numbers, digest in digests.items():
            if matched := [match for number in numbers if (match := matches[number])]:
                digest.counts[change.kind] += 1
                if digest.counts.total() <= MOST_LISTED:
                    digest.lines += _lines(source, change, record(), matched)
    return [_message(source, digest) for digest in digests.values() if digest.counts]


def _message(source: Source, digest: _Digest) -> Message:
    counts, lines = digest.counts, list(digest.lines)
    if (more := counts.total() - MOST_LISTED) > 0:
        lines.append(f"And {more:,} more. See: bylgja changes --source {source.name}")
    title = f"{source.name}: {', '.join(f'{count:,} {kind}' for kind, count in counts.items())}"
    message = plain_message("watch", [source.name], title, lines, source.secrets)
    return replace(message, audience=digest.audience)


def _match(
    rule: WatchRule,
    tests: tuple[Condition, ...],
    event: WatchEvent,
    record: Callable[[], Values],
    lows: Lows,
) -> _RuleMatch | None:
    """A removed record that returns counts as added."""
    change = event.change
    if rule.on != ("added" if change.kind == "returned" else change.kind):
        return None
    if event.is_first_page_read and not any(field_of(t.fields[0], change.fields) for t in tests):
        return None
    parts = differences_at(change, rule.field) if rule.field else []
    if rule.by_percent or rule.lowest:
        parts = [part for part in parts if part.path == rule.field]
    if wanted := rule.by_percent:
        parts = [p for p in parts if (percent_moved(p.old, p.new) or 0) / wanted >= 1 - _ROUNDING]
    if rule.lowest:
        parts = [part for part in parts if lows.is_new_low(change, part)]
    if (rule.field and not parts) or not all(test.holds(record()) for test in tests):
        return None
    return _RuleMatch(rule, tests, parts)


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


def _lines(
    source: Source, change: Change, record: Values, matched: Sequence[_RuleMatch]
) -> Iterator[str]:
    def shown(value: Value) -> str:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return shorten(source.secrets.mask(text), _LONGEST_VALUE)

    own = (line for match in matched for line in _own_lines(match, record, shown))
    yield from dict.fromkeys(own)
    if plain := [match for match in matched if not match.rule.message]:
        name = title_in({**dict.fromkeys(source.field_names), **record}) or change.key
        yield f"{change.kind}: {shown(name)}"
        yield from _details(change, record, plain, shown)


def _own_lines(match: _RuleMatch, record: Values, shown: Callable[[Value], str]) -> list[str]:
    """Return the rule's `message`, once for each part that makes it read differently."""
    if not (template := match.rule.message):
        return []

    def readable(value: Value) -> str:
        if isinstance(value, list) and value:
            return shown(", ".join(map(readable, value)))
        return shown(value) if is_filled(value) else "-"

    def line(part: Difference | None) -> str:
        def text_of(name: str) -> str:
            if part and name in CHANGE_NAMES:
                percent = percent_moved(part.old, part.new)
                moved = None if percent is None else f"{percent:+.1f}%"
                values = {"old": part.old, "new": part.new, "percent": moved, "field": part.label}
                return readable(values[name])
            return str(record[name]) if name == "_url" else readable(picked(record, name))

        return fill_template(template, text_of)

    lines = list(dict.fromkeys(map(line, match.parts))) or [line(None)]
    more = len(lines) - _MOST_PARTS_SHOWN
    return lines if more <= 0 else [*lines[:_MOST_PARTS_SHOWN], f"  and {more:,} more"]


def _details(
    change: Change, record: Values, matched: Sequence[_RuleMatch], shown: Callable[[Value], str]
) -> Iterator[str]:
    tested = [
        path
        for match in matched
        for path in (match.rule.field, *(test.fields[0] for test in match.tests))
        if path and field_of(path, record)
    ]
    differing = change.fields if change.kind == "changed" else {}
    watched = [part for match in matched for part in match.parts]
    lowest = {part.label for match in matched if match.rule.lowest for part in match.parts}
    paths = dict.fromkeys(field_of(path, differing) or path for path in (*tested, *differing))
    for path in list(paths)[:_MOST_FIELDS_SHOWN]:
        if path not in differing:
            yield f"  {path}: {shown(picked(record, path))}"
            continue
        # The parts that raised the alert come first, so that they are never the ones left out.
        first = (part for part in watched if field_of(part.path, differing) == path)
        parts = {part.label: part for part in (*first, *differences(path, *differing[path]))}
        for part in list(parts.values())[:_MOST_PARTS_SHOWN]:
            note = ", the lowest so far" if part.label in lowest else ""
            yield f"  {shown(part.label)}: {_about_part(part, shown)}{note}"
        if (more := len(parts) - _MOST_PARTS_SHOWN) > 0:
            yield f"  {path}: and {more:,} more"
    yield f"  {change.url}"


def _about_part(part: Difference, shown: Callable[[Value], str]) -> str:
    if part.kind == "reordered":
        return part.kind
    if part.kind != "changed":
        return f"{part.kind} {shown(part.new or part.old)}"
    percent = percent_moved(part.old, part.new)
    return (
        f"{shown(part.old)} → {shown(part.new)}{'' if percent is None else f' ({percent:+.1f}%)'}"
    )
