"""Compares a record with its stored version, and makes the change event."""

from dataclasses import dataclass
from datetime import datetime

from bylgja.model.records import Change, ChangeKind, Record, Value, Values, Write
from bylgja.model.steady import without_volatile


@dataclass(frozen=True, slots=True)
class History:
    run_id: str
    volatile: frozenset[str]

    def revise(self, old: Record | None, new: Record, at: datetime) -> Write:
        """Return the write for `new`, with an event if it was added, changed or has returned."""
        if old is None:
            return self._write(None, new, at, "added", differences({}, new.values))
        fields = differences(old.values, new.values, self.volatile)
        if old.removed_at:
            return self._write(old, new._replace(removed_at=None), at, "returned", fields)
        return self._write(old, new, at, "changed", fields) if fields else Write(old, new)

    def remove(self, record: Record, at: datetime) -> Write:
        return self._write(record, record._replace(removed_at=at), at, "removed", {})

    def _write(
        self,
        old: Record | None,
        new: Record,
        at: datetime,
        kind: ChangeKind,
        fields: dict[str, tuple[Value, Value]],
    ) -> Write:
        change = Change(at, self.run_id, new.source, new.key, new.url, kind, fields)
        return Write(old, new if new.changed_at == at else new._replace(changed_at=at), change)


def differences(
    old: Values, new: Values, ignored: frozenset[str] = frozenset()
) -> dict[str, tuple[Value, Value]]:
    """Return the old and new value of each field that differs. A missing field counts as null."""
    if old is new:
        return {}
    pairs = {name: (old.get(name), new.get(name)) for name in {**new, **old}}
    return {
        name: (was, now)
        for name, (was, now) in pairs.items()
        # To Python, True equals 1.
        if (was != now or isinstance(was, bool) != isinstance(now, bool))
        and name not in ignored
        and not _differs_in_volatile_parts(name, was, now, ignored)
    }


def _differs_in_volatile_parts(name: str, was: Value, now: Value, ignored: frozenset[str]) -> bool:
    """Return whether two nested values are equal but for the volatile fields inside them."""
    if not any(each.startswith(f"{name}.") for each in ignored):
        return False
    return was != now and without_volatile(was, ignored, name) == without_volatile(
        now, ignored, name
    )
