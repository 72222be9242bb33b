"""A view for each source, with a column for each field, for those who read with SQL."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from bylgja.model.query import META_FIELDS
from bylgja.store.catalog import Catalog
from bylgja.store.database import Database


class Views(ABC):
    _MOST_FIELDS: int
    _RESERVED_STARTS: tuple[str, ...]

    def __init__(self, db: Database) -> None:
        self._db = db

    def refresh(self, source: str) -> None:
        """Bring the columns of the source's view up to date. Write nothing if they already are."""
        with self._db.transaction():
            name, select = self._own_view(source), self._select(source)
            if name and self._stored_sql(name) == view_sql(name, select):
                return
            name = name or self._free_name(source)
            self._replace(name, select)
            self._db.execute("UPDATE sources SET view_name = ? WHERE name = ?", (name, source))

    def refresh_all(self) -> None:
        for source in self._sources():
            self.refresh(source)

    def missing(self) -> list[str]:
        """Return the sources whose view has been dropped."""
        rows = self._db.execute("SELECT name, view_name FROM sources WHERE view_name IS NOT NULL")
        return [source for source, name in rows if not self._stored_sql(name)]

    @abstractmethod
    def _stored_sql(self, name: str) -> str | None:
        """Return the statement that created the view, or None if there is no such view."""

    @abstractmethod
    def _replace(self, name: str, select: str) -> None:
        """Create the view, replacing any view of that name."""

    @abstractmethod
    def _names_in_use(self) -> Iterable[str]: ...

    @abstractmethod
    def _value_of(self, field: str) -> str:
        """Return SQL for the field's value in a row of `records`."""

    def _folded(self, name: str) -> str:
        """Return a key that is equal for names which the database treats as the same."""
        return name

    def _fitted(self, name: str, ending: str) -> str:
        """Return `name` and `ending` joined, and shortened if the database requires it."""
        return name + ending

    def _sources(self) -> list[str]:
        return [name for (name,) in self._db.execute("SELECT name FROM sources ORDER BY id")]

    def _own_view(self, source: str) -> str | None:
        [(name,)] = self._db.execute("SELECT view_name FROM sources WHERE name = ?", (source,))
        return name if name and self._stored_sql(name) else None

    def _free_name(self, source: str) -> str:
        taken = set(map(self._folded, self._names_in_use()))
        folded = self._folded(source)
        is_reserved = folded in taken or folded.startswith(self._RESERVED_STARTS)
        return self._unique_name(f"source_{source}" if is_reserved else source, taken)

    def _select(self, source: str) -> str:
        taken = set(META_FIELDS)
        columns = [
            f"{self._value_of(field)} AS {identifier(self._unique_name(field, taken))}"
            for field in Catalog(self._db).field_names([source])[: self._MOST_FIELDS]
        ]
        columns += [f"{meta[1:]} AS {meta}" for meta in META_FIELDS]
        listed = ",\n  ".join(columns)
        return (
            f"SELECT\n  {listed}\n"
            f"FROM records WHERE records.source = {literal(source)} AND records.removed_at IS NULL"
        )

    def _unique_name(self, wanted: str, taken: set[str]) -> str:
        name, number = self._fitted(wanted, ""), 1
        while self._folded(name) in taken:
            number += 1
            name = self._fitted(wanted, f"_{number}")
        taken.add(self._folded(name))
        return name


def view_sql(name: str, select: str) -> str:
    return f"CREATE VIEW {identifier(name)} AS {select}"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
