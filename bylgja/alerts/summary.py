"""One short report on the workspace: what is broken, what changed, and the largest moves."""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from bylgja.alerts.incidents import plain_message
from bylgja.alerts.moves import percent_moved
from bylgja.config.schedule.loader import Timetable
from bylgja.config.workspace import Workspace
from bylgja.health.report import Health, health, system_health
from bylgja.model import clock
from bylgja.model.alerts import Message
from bylgja.model.differences import differences
from bylgja.model.health import Check
from bylgja.model.numbers import LONGEST_AMOUNT
from bylgja.model.records import Change, Value, title_in
from bylgja.model.secrets import Secrets
from bylgja.model.text import count_of, shorten
from bylgja.store.store import Store

_KINDS = ("added", "changed", "removed")
_MOST_MOVES = 5
_MOST_SOURCES = 30
_LONGEST_NAME = 80
_LONGEST_DETAIL = 200
# Such a field holds digits, but no amount.
_CODE = re.compile(
    r"(?<![a-z])(?:id|sku|ean|isbn|gtin|upc|zip|(?:post|bar)?code|(?:tele)?phone|tel|fax|mobile"
    r"|year|date|lat|lng|lon|latitude|longitude)\d*$|(?-i:[a-z]Id)$",
    re.IGNORECASE,
)

_Spans = dict[tuple[str, str, str], tuple[Value, Value]]  # by source, key and field: first, last


@dataclass(frozen=True, slots=True)
class NumberMove:
    """How far one number has moved, from the start of the period to its end."""

    source: str
    key: str
    name: str
    url: str
    field: str
    old: Value
    new: Value
    percent: float


@dataclass(frozen=True, slots=True)
class Summary:
    since: datetime
    sources: Sequence[Health]
    machine: Sequence[Check]  # the checks that are failing
    counts: Mapping[str, Mapping[str, int]]  # of records, by source and kind
    moves: Sequence[NumberMove]

    @property
    def broken(self) -> list[Health]:
        return [each for each in self.sources if each.is_bad]

    def as_json(self) -> dict[str, Any]:
        return {
            "since": clock.iso(self.since),
            "broken": [each.as_json() for each in self.broken],
            "warnings": [each.as_json() for each in self.sources if each.state == "warning"],
            "machine": [each.as_json() for each in self.machine],
            "sources": [{"source": name, **counts} for name, counts in self.counts.items()],
            "moves": list(map(asdict, self.moves)),
        }

    def message(self) -> Message:
        totals = {kind: sum(each[kind] for each in self.counts.values()) for kind in _KINDS}
        broken = len(self.broken) + len(self.machine)
        title = f"summary: {broken or 'nothing'} broken, {_in_words(totals) or 'no changes'}"
        lines = (*self._problem_lines(), "", *self._count_lines(), *self._move_lines())
        return plain_message("summary", (), title, lines, Secrets())

    def _problem_lines(self) -> Iterator[str]:
        problems: list[tuple[str, Health | Check]] = [
            (f"{each.source}: {each.state}{f' ({each.cause})' if each.cause else ''}", each)
            for each in self.broken
        ]
        problems += ((f"This machine's {each.check}: {each.state}", each) for each in self.machine)
        for heading, problem in problems:
            yield heading
            if problem.detail:
                yield f"  {shorten(problem.detail, _LONGEST_DETAIL)}"
            if problem.next_step:
                yield f"  Next: {problem.next_step}"
        if not problems:
            yield "Nothing is broken."
        for state, words in (("warning", "With a warning"), ("never_run", "Never run")):
            if names := [each.source for each in self.sources if each.state == state]:
                yield f"{words}: {shorten(', '.join(names), _LONGEST_DETAIL)}. See: bylgja health"

    def _count_lines(self) -> Iterator[str]:
        since = f"{self.since:%Y-%m-%d %H:%M} UTC"
        active = [(name, each) for name, each in self.counts.items() if any(each.values())]
        yield f"Since {since}:" if active else f"No changes since {since}."
        for name, counts in active[:_MOST_SOURCES]:
            yield f"  {name}: {_in_words(counts)}"
        if (more := len(active) - _MOST_SOURCES) > 0:
            yield f"  And changes in {count_of(more, 'more source')}. See: bylgja changes"
        if active and (quiet := len(self.counts) - len(active)):
            yield f"  No changes in {count_of(quiet, 'other source')}."

    def _move_lines(self) -> Iterator[str]:
        if self.moves:
            yield from ("", "Largest moves:")
        for move in self.moves:
            yield (
                f"  {move.source}: {shorten(move.name, _LONGEST_NAME)}, {move.field} "
                f"{move.old} → {move.new} ({move.percent:+.1f}%) {move.url}"
            )


def summarize(
    workspace: Workspace,
    store: Store,
    timetable: Timetable,
    since: datetime,
    changes: Iterable[Change],
) -> Summary:
    """Report on the present health, and on `changes`, which are those of the period in order."""
    sources = health(workspace, (), timetable)
    machine = [each for each in system_health(workspace, timetable) if each.is_bad]
    keys: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    spans: _Spans = {}
    for change in changes:
        keys[change.source, "added" if change.kind == "returned" else change.kind].add(change.key)
        for name, (old, new) in change.fields.items() if change.kind != "added" else ():
            at = (change.source, change.key, name)
            first = spans[at][0] if at in spans else None
            if at in spans or not (isinstance(new, str) and len(new) > LONGEST_AMOUNT):
                spans[at] = (old if first is None else first, new)
    names = sorted({*(each.source for each in sources), *(source for source, _ in keys)})
    counts = {name: {kind: len(keys[name, kind]) for kind in _KINDS} for name in names}
    busiest = dict(sorted(counts.items(), key=lambda pair: -sum(pair[1].values())))
    return Summary(since, sources, machine, busiest, list(_largest_moves(store, spans)))


def _largest_moves(store: Store, spans: _Spans) -> Iterator[NumberMove]:
    moves = (
        (percent, source, key, part)
        for (source, key, name), (first, last) in spans.items()
        for part in differences(name, first, last)
        if not _CODE.search(part.path) and (percent := percent_moved(part.old, part.new))
    )
    for percent, source, key, part in heapq.nlargest(_MOST_MOVES, moves, lambda m: abs(m[0])):
        if record := store.records.find(source, key):
            name = title_in(record.values) or key
            yield NumberMove(
                source, key, name, record.url, part.label, part.old, part.new, round(percent, 2)
            )


def _in_words(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
