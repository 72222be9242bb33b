"""The sources' views in SQLite, where a column has each value's own type."""

import re
import string
from collections.abc import Iterable

from bylgja.store.views import Views, identifier, literal

_NEEDS_ESCAPE = re.compile(r'["\\\x00-\x1f]')
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class SqliteViews(Views):
    _MOST_FIELDS = 1900  # SQLite allows 2,000 columns
    _RESERVED_STARTS = ("sqlite_", "pragma_", "json_")

    def _stored_sql(self, name: str) -> str | None:
        rows = self._db.execute(
            "SELECT sql FROM sqlite_master WHERE type = 'view' AND name = ?", (name,)
        )
        return rows[0][0] if rows else None

    def _replace(self, name: str, sql: str) -> None:
        self._db.execute(f"DROP VIEW IF EXISTS {identifier(name)}")
        self._db.execute(sql)

    def _names_in_use(self) -> Iterable[str]:
        return (name for (name,) in self._db.execute("SELECT name FROM sqlite_master"))

    def _value_of(self, field: str) -> str:
        if field and not _NEEDS_ESCAPE.search(field):
            path = f'$."{field}"'
            return f"json_extract(data, {literal(path)})"
        # A JSON path has no way to spell such a name.
        return f"(SELECT f.value FROM json_each(records.data) AS f WHERE f.key = {literal(field)})"

    def _folded(self, name: str) -> str:
        """SQLite's names ignore the case of ASCII letters only."""
        return name.translate(_ASCII_LOWER)
