"""Each source's fields and record counts, which can be read without reading its records."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from bylgja.store.database import Database, marks
from bylgja.store.encoding import storable

# Four kinds are counted for each field. `filled` is the live records with a value in it, and `lost`
# those that once had one. `stored` is all records that have the field, and `several` those in which
# it has more than one value.
CountKind = Literal["live", "removed", "crawled", "filled", "lost", "key_spec", "stored", "several"]
Counts: TypeAlias = Counter[tuple[str, CountKind, str]]  # by source, kind and name


class StoredSource(NamedTuple):
    id: int
    name: str
    vertical: str | None
    view_name: str | None


class StoredField(NamedTuple):
    id: int
    slot: int  # its place in the word index, shared by all fields of the same name


class Catalog:
    def __init__(self, db: Database) -> None:
        self._db = db

    def sources(self) -> list[StoredSource]:
        rows = self._db.execute("SELECT id, name, vertical, view_name FROM sources")
        return sorted(map(StoredSource._make, rows), key=lambda source: source.name)

    def field_names(self, sources: Iterable[str], *, with_former: bool = False) -> list[str]:
        """Return the sources' fields in config order, then those that only records still have.

        `with_former` adds those that no record has any longer.
        """
        names: list[str] = []
        for source in sources:
            stored = self.counts(source, "stored")
            rows = self._db.execute(
                "SELECT name, position FROM source_fields WHERE source = ? "
                "ORDER BY position IS NULL, position, id",
                (source,),
            )
            names += [
                name
                for name, position in rows
                if with_former or position is not None or name in stored
            ]
        return list(dict.fromkeys(names))

    def fields_named(self, name: str, sources: Sequence[str]) -> dict[str, StoredField]:
        """Return the field of that name for each of the sources that has one."""
        rows = self._db.execute(
            f"SELECT source, id, slot FROM source_fields WHERE source IN ({marks(sources)}) "
            "AND name = ?",
            (*sources, storable(name)),
        )
        return {source: StoredField(*field) for source, *field in rows}

    def counts(self, source: str, kind: CountKind) -> dict[str, int]:
        rows = self._db.execute(
            "SELECT name, records FROM record_counts WHERE source = ? AND kind = ? AND records > 0 "
            "ORDER BY name",
            (storable(source), kind),
        )
        return dict(rows)

    def total(self, source: str, kind: CountKind) -> int:
        return sum(self.counts(source, kind).values())

    def add_counts(self, counts: Counts) -> None:
        self._db.executemany(
            "INSERT INTO record_counts (source, kind, name, records) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (source, kind, name) "
            "DO UPDATE SET records = record_counts.records + excluded.records",
            [(source, kind, storable(name), n) for (source, kind, name), n in counts.items() if n],
        )

    def register_source(self, source: str, vertical: str | None) -> int:
        """Return the source's id, adding it if it is new. Only then is `vertical` stored."""
        rows = self._db.execute("SELECT id FROM sources WHERE name = ?", (source,))
        if rows:
            return int(rows[0][0])
        return self._db.add_row("sources", ("name", "vertical"), source, vertical)

    def register_fields(self, source: str, names: Iterable[str]) -> dict[str, StoredField]:
        """Return the source's fields with these names, adding any that are new."""
        rows = self._db.execute(
            "SELECT name, id, slot FROM source_fields WHERE source = ?", (source,)
        )
        known = {name: StoredField(*field) for name, *field in rows}
        fields = {}
        for name in names:
            stored_name = storable(name)
            if stored_name not in known:
                known[stored_name] = self._add_field(source, stored_name)
            fields[name] = known[stored_name]
        return fields

    def describe(self, source: str, vertical: str | None, field_names: Sequence[str]) -> None:
        self.register_source(source, vertical)
        self._db.execute("UPDATE sources SET vertical = ? WHERE name = ?", (vertical, source))
        self._db.execute("UPDATE source_fields SET position = NULL WHERE source = ?", (source,))
        fields = self.register_fields(source, field_names).values()
        self._db.executemany(
            "UPDATE source_fields SET position = ? WHERE id = ?",
            [(position, field.id) for position, field in enumerate(fields)],
        )

    def _add_field(self, source: str, name: str) -> StoredField:
        [(slot,)] = self._db.execute(
            "SELECT coalesce((SELECT min(slot) FROM source_fields WHERE name = ?), "
            "(SELECT max(slot) + 1 FROM source_fields), 0)",
            (name,),
        )
        field_id = self._db.add_row("source_fields", ("source", "name", "slot"), source, name, slot)
        return StoredField(field_id, slot)
