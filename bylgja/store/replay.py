"""Gives each event the record as that event left it.

A record's first event in a series is reached by reversing the later ones, and its other events by
going forward from there. So no event is read more than twice, however long the history is.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

from bylgja.model.clock import iso
from bylgja.model.query import Flat
from bylgja.model.records import Change
from bylgja.store.changes import Changes
from bylgja.store.database import Database, marks
from bylgja.store.encoding import values_from
from bylgja.store.rows import PAGE_ROWS
from bylgja.store.scratch import ScratchTable

_STORED = ("source", "vertical", "key", "url", "first_seen_at", "changed_at", "removed_at")


def with_records(db: Database, changes: Iterable[Change]) -> Iterator[tuple[Change, Flat]]:
    """Yield each event with its flat record, which has no `_crawled_at` as that has no history.

    The events must come oldest first, with none of a record's left out between two others. It is
    safe to write while iterating, unless the caller holds a snapshot.
    """
    latest: ScratchTable[Flat] = ScratchTable()
    changes = iter(changes)
    while page := {change.id or 0: change for change in islice(changes, PAGE_ROWS)}:
        with db.snapshot():
            sql = f"SELECT id, record_id FROM changes WHERE id IN ({marks([*page])}) ORDER BY id"
            owners = db.execute(sql, [*page])
            known = {id_: record for _, id_ in owners if (record := latest.get((id_,)))}
            firsts = {id_: first for first, id_ in reversed(owners) if id_ not in known}
            known |= _before(db, firsts)
        for change_id, record_id in owners:
            if record_id in known:  # or else its row was deleted by hand
                known[record_id] = _after(known[record_id], page[change_id])
                yield page[change_id], known[record_id]
        for record_id, record in known.items():
            latest[record_id,] = record


def _before(db: Database, firsts: dict[int, int]) -> dict[int, Flat]:
    """Return the records, each with its values from before the event that `firsts` names."""
    if not firsts:
        return {}
    ids = list(firsts)
    columns = ", ".join(("id", db.data_column, *_STORED))
    sql = f"SELECT {columns} FROM records WHERE id IN ({marks(ids)})"
    earlier: dict[int, Flat] = {id_: {} for id_ in ids}
    for id_, change in Changes(db).of_records(ids, min(firsts.values())):
        if (change.id or 0) >= firsts[id_]:
            for name, (old, _) in change.fields.items():
                earlier[id_].setdefault(name, old)
    records: dict[int, Flat] = {}
    for id_, data, *stored in db.execute(sql, ids):
        meta = {f"_{name}": value for name, value in zip(_STORED, stored, strict=True)}
        records[id_] = {**values_from(data, id_), **earlier[id_], **meta}
    return records


def _after(record: Flat, change: Change) -> Flat:
    at = iso(change.at)
    after = record | {name: new for name, (_, new) in change.fields.items()}
    after.update(_url=change.url, _changed_at=at)
    after["_removed_at"] = at if change.kind == "removed" else None
    return after
