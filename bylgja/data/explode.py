"""Turns each record into a row for each element of one of its lists."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from bylgja.data.formats import SHEET_COLUMNS
from bylgja.model.errors import UsageError
from bylgja.model.paths import field_of, flattened, is_part_of, picked, prefixes
from bylgja.model.query import Flat, Query
from bylgja.model.records import Value


class Explosion:
    """Explodes the list at `path`, which is in the field `field`.

    The query's conditions on that field choose among the rows. `columns` are those of the export
    without it. Raises UsageError.
    """

    def __init__(self, path: str, field: str, query: Query, columns: list[str]) -> None:
        self._path = path
        self._columns = columns
        self._inner = [name for name in columns if is_part_of(name, field)]
        if not self._inner:
            raise UsageError(
                f"--fields leaves out {field!r}, so a record's rows would all be the same. "
                f"Add {field!r} or a part of it to --fields."
            )
        self._tests = [each for each in query.conditions if is_part_of(each.fields[0], field)]
        # One element may lack a value though its record, as a whole, has one.
        of_rows = [each for each in self._tests if each.operand is None and each.operator == "="]
        kept = tuple(each for each in query.conditions if each not in of_rows)
        self.query = replace(query, conditions=kept)  # finds the records that may have a row
        self.records = 0  # how many have given a row

    def columns(self, records: Iterable[Flat]) -> list[str]:
        """Return the columns of these records' rows, in the order in which they first appear."""
        found: dict[str, dict[str, bool]] = {name: {} for name in self._inner}
        for record in records:
            for single in self._per_element(record):
                for name, is_used in found.items():
                    for column, value in flattened(name, picked(single, name)):
                        is_used[column] = is_used.get(column, False) or value not in (None, {})
            if sum(map(len, found.values())) > SHEET_COLUMNS:
                raise UsageError(
                    f"The elements of {self._path!r} have over {SHEET_COLUMNS:,} different keys, "
                    "and each would be a column. Choose some with --fields."
                )
        columns = (_without_empty_parents(found.get(name, {})) or [name] for name in self._columns)
        return list(dict.fromkeys(column for group in columns for column in group))

    def rows(self, records: Iterable[Flat], columns: list[str]) -> Iterator[Flat]:
        for record in records:
            is_counted = False
            shared = dict.fromkeys(columns) | {
                name: picked(record, name) for name in self._columns if name not in self._inner
            }
            for single in self._per_element(record):
                self.records += not is_counted
                is_counted = True
                cells = (cell for n in self._inner for cell in flattened(n, picked(single, n)))
                yield shared | {column: value for column, value in cells if column in shared}

    def _per_element(self, record: Flat) -> Iterator[Flat]:
        """Yield a copy of the record for each element that passes the conditions."""
        for single in _with_one_element(record, self._path):
            assert isinstance(single, dict)
            if all(test.holds(single) for test in self._tests):
                yield single


def _with_one_element(value: Value, path: str) -> Iterator[Value]:
    """Yield copies in which each list along the path is replaced by one of its elements.

    An empty list is replaced by null, so that its record still gives a row.
    """
    if isinstance(value, list):
        for each in value or [None]:
            yield from _with_one_element(each, path) if path else [each]
    elif path and isinstance(value, dict) and (name := field_of(path, value)) is not None:
        for each in _with_one_element(value[name], path[len(name) + 1 :]):
            yield {**value, name: each}
    else:
        yield value


def _without_empty_parents(is_used: dict[str, bool]) -> list[str]:
    """Drop `variants` if it is only ever null, and there is a column such as `variants.size`."""
    parents = {parent for column in is_used for parent in prefixes(column)[1:]}
    return [column for column in is_used if is_used[column] or column not in parents]
