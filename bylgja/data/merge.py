"""Merges the records that share a value, such as one company that several directories list.

The records wait on disk, in the order of their groups, so memory holds one merged record at a time.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from bylgja.model.clock import parse_time
from bylgja.model.errors import UsageError
from bylgja.model.paths import values_at
from bylgja.model.query import META_FIELDS, Flat, Sort
from bylgja.model.records import Value, is_filled
from bylgja.model.terms import text_of
from bylgja.store.scratch import ScratchMap, ScratchTable

MERGE_FIELDS = ("_sources", "_urls")

_END_OF_TIME_MS = 2**62


class Merger:
    """Merges by the value at `path`. Records with lists there need share only one value."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._groups = ScratchMap()  # for each value, the number of the first record that has it
        self._joined = ScratchMap()  # for a group that was joined to an earlier one, that one
        self.records_read = 0

    def merged(self, read: Callable[[], Iterable[Flat]], sort: Sort | None) -> Iterator[Flat]:
        """Return the merged records. `read` is called twice, and must give the same records.

        Raise UsageError, before any record is returned, if the path holds objects.
        """
        for number, record in enumerate(read()):
            self._link(number, self._values(record))
            self.records_read += 1
        waiting: ScratchTable[tuple[int, Flat]] = ScratchTable()
        for number, record in enumerate(read()):
            values = self._values(record)
            group = self._root(self._groups.get(values[0]) or 0) if values else number
            age = _END_OF_TIME_MS - round(parse_time(str(record["_changed_at"])).timestamp() * 1000)
            waiting[group, bool(record["_removed_at"]), age, number] = group, record
        groups = groupby(waiting.values(), lambda pair: pair[0])
        merged = (_merge(record for _, record in group) for _, group in groups)
        return _sorted(merged, sort) if sort else merged

    def _values(self, record: Flat) -> list[str]:
        found = [each for value in values_at(record, self._path) for each in _as_list(value)]
        values = list(filter(is_filled, found))
        if any(isinstance(each, dict | list) for each in values):
            raise UsageError(
                f"--merge-by takes texts or numbers, but {self._path!r} holds objects or lists of "
                f"lists. Name a value inside it, as in {self._path}.email."
            )
        return [text_of(each).strip().casefold() for each in values]

    def _link(self, number: int, values: list[str]) -> None:
        known = {value: self._groups.get(value) for value in values}
        roots = {self._root(group) for group in known.values() if group is not None}
        first = min(roots, default=number)
        for root in roots - {first}:
            self._joined[str(root)] = first
        for value, group in known.items():
            if group is None:
                self._groups[value] = first

    def _root(self, group: int) -> int:
        passed = []
        while (earlier := self._joined.get(str(group))) is not None:
            passed.append(group)
            group = earlier
        for each in passed[:-1]:  # so that no chain is walked twice
            self._joined[str(each)] = group
        return group


def _merge(records: Iterable[Flat]) -> Flat:
    """Merge records that come in the order in which their values win."""
    merged: Flat = {}
    meta: Flat = {}
    united: dict[str, dict[str, Value]] = {}  # the elements of each list, by their JSON
    sources: dict[str, Value] = {}
    urls: dict[str, Value] = {}
    for record in records:
        meta = meta or {name: record[name] for name in META_FIELDS}
        for name, choose in (("_first_seen_at", min), ("_crawled_at", max), ("_changed_at", max)):
            times = [str(each[name]) for each in (meta, record) if each[name]]
            meta[name] = choose(times) if times else None
        sources[str(record["_source"])] = record["_source"]
        urls[str(record["_url"])] = record["_url"]
        for name, value in record.items():
            if name in META_FIELDS:
                continue
            if not is_filled(kept := merged.setdefault(name, value)):
                merged[name] = value if is_filled(value) else kept
            elif kept is not value and is_filled(value):
                if name not in united and (isinstance(kept, list) or isinstance(value, list)):
                    united[name] = _by_json(kept)
                if name in united:
                    united[name] |= _by_json(value)
    merged |= {name: list(elements.values()) for name, elements in united.items()}
    return {**merged, **meta, "_sources": [*sources.values()], "_urls": [*urls.values()]}


def _as_list(value: Value) -> list[Value]:
    return value if isinstance(value, list) else [value]


def _by_json(value: Value) -> dict[str, Value]:
    return {json.dumps(each, sort_keys=True): each for each in _as_list(value)}


def _sorted(records: Iterable[Flat], sort: Sort) -> Iterator[Flat]:
    """Sort with only the sort keys in memory."""
    waiting: ScratchTable[Flat] = ScratchTable()
    keys = []
    for number, record in enumerate(records):
        waiting[number,] = record
        keys.append((sort.term(record), number))
    return (waiting.get((number,)) or {} for number in sort.ordered(keys))
