"""Renames or deletes all that the database holds of a source, and renames a field in its history.

The caller holds the source's lock.
"""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from bylgja.store.catalog import Catalog
from bylgja.store.changes import Changes
from bylgja.store.database import Database, marks
from bylgja.store.encoding import to_json
from bylgja.store.rows import load_rows, pages_by_id
from bylgja.store.runs import Runs
from bylgja.store.search.indexing import Indexer, WordIndex
from bylgja.store.views import Views, identifier

# The column of each table that names a source. A test fails if a table is missing here.
# Rows of history are all kept in a rename. Of state, the two names may not both have rows.
HISTORY_COLUMNS = {
    "changes": "source",
    "records": "source",
    "runs": "source",
    "queue_entries": "source",
}
STATE_COLUMNS = {
    "source_fields": "source",
    "record_counts": "source",
    "leftovers": "source",
    "incidents": "subject",
    "watch_cursors": "source",
    "deliveries": "source",
    "sources": "name",
}
# These rows belong to no one source, and only mention it.
MENTION_COLUMNS = {"alerts": "sources", "library_urls": "last_source"}

_LIBRARY = ":library"  # follows the source's name in the checkpoint of its library runs
_DOWNLOAD = re.compile(r"data/files/([0-9a-f]{64})")


class SourceRows:
    def __init__(self, db: Database, words: WordIndex, views: Views) -> None:
        self._db, self._words, self._views = db, words, views

    def sizes(self, source: str) -> dict[str, int]:
        """Return the source's number of rows in each documented table."""
        sql = "SELECT count(*) FROM {} WHERE source = ?"
        tables = ("records", "changes", "runs")
        return {table: self._db.execute(sql.format(table), (source,))[0][0] for table in tables}

    def rename(self, old: str, new: str, *, has_own_schedule: bool, is_repeat: bool) -> None:
        """Move every row to the new name, which must have no records of its own.

        With `is_repeat` the source has been moved before, so any state under `old` is dropped.
        """
        db = self._db
        with db.transaction():
            self._drop_state(old if is_repeat else new)
            self._drop_view(old)
            self._rewrite("runs", "next_step", "source = ?", old, lambda s: _step_for(s, old, new))
            keys = ("source", "schedule") if has_own_schedule else ("source",)
            self._rewrite(
                "queue_entries", "work", "source = ?", old, lambda w: _work_for(w, keys, old, new)
            )
            for table, column in (HISTORY_COLUMNS | STATE_COLUMNS).items():
                self._set(table, column, old, new)
            self._set("leftovers", "source", old + _LIBRARY, new + _LIBRARY)
            self._set("library_urls", "last_source", old, new)
            self._rewrite_alerts(old, new)
            if has_own_schedule:
                db.execute(
                    "DELETE FROM schedule_marks WHERE schedule = ?", (old if is_repeat else new,)
                )
                self._set("schedule_marks", "schedule", old, new)
                self._set("runs", "schedule", old, new)
                self._set("queue_entries", "local_schedule", old, new)
            if db.execute("SELECT 1 FROM sources WHERE name = ?", (new,)):
                self._views.refresh(new)

    def delete(self, source: str) -> None:
        """Delete every row of the source. URLs stay in the library, without their last result."""
        db, indexer = self._db, Indexer(self._db, self._words)
        with db.transaction():
            Changes(db).reserve_ids()
            Runs(db).forget_undos(source)
            sql = "SELECT id FROM records WHERE source = ? AND id > ?"
            for rows in pages_by_id(db, sql, source):
                indexer.replace(load_rows(db, [id_ for (id_,) in rows]).values(), [])
            for table, column in HISTORY_COLUMNS.items():
                db.execute(f"DELETE FROM {table} WHERE {column} = ?", (source,))
            self._drop_state(source)
            db.execute("DELETE FROM alerts WHERE sources = ?", (to_json([source]),))
            self._rewrite_alerts(source, None)
            db.execute(
                "UPDATE library_urls SET last_at = NULL, last_run_id = NULL, last_source = NULL, "
                "last_result = NULL, last_message = NULL WHERE last_source = ?",
                (source,),
            )

    def copy_into(self, source: str, target: Database) -> None:
        """Copy the source's records, history and runs into an empty SQLite database."""
        with self._db.snapshot(), target.transaction():
            for table in ("sources", "source_fields", "records", "changes", "runs"):
                names = [row[1] for row in target.execute(f"PRAGMA table_info({table})")]
                own = (self._db.data_column if n == target.data_column else n for n in names)
                column = (HISTORY_COLUMNS | STATE_COLUMNS)[table]
                sql = f"SELECT id, {', '.join(own)} FROM {table} WHERE {column} = ? AND id > ?"
                for rows in pages_by_id(self._db, sql, source):
                    target.insert(table, names, [tuple(map(_plain, row[1:])) for row in rows])

    def own_downloads(self, source: str) -> set[str]:
        """Return the names of the downloaded files that no other source's data refers to."""
        own: set[str] = set()
        others: set[str] = set()
        with self._db.snapshot():
            for table, column in (("records", self._db.data_column), ("changes", "fields")):
                text = f"CAST({column} AS TEXT)"
                has_file = f"replace({text}, 'data/files/', '') <> {text}"
                sql = f"SELECT source, {text} FROM {table} WHERE {has_file}"
                for name, found in self._db.stream(sql):
                    (own if name == source else others).update(_DOWNLOAD.findall(found))
        return own - others

    def rename_field(
        self,
        source: str,
        old: str,
        name_of: Callable[[str], str],
        provenance_of: Callable[[Mapping[str, str]], Mapping[str, str]],
    ) -> None:
        """Rename a field in the changes, runs and catalog. No record may have it any longer."""

        def keys_renamed(text: str) -> str:
            return to_json({name_of(name): each for name, each in json.loads(text).items()})

        def suspects_renamed(text: str) -> str:
            return to_json([each | {"field": name_of(each["field"])} for each in json.loads(text)])

        rewrites: list[tuple[str, str, Callable[[str], str]]] = [
            ("changes", "fields", keys_renamed),
            ("changes", "old_provenance", lambda text: to_json(provenance_of(json.loads(text)))),
            ("runs", "coverage", keys_renamed),
            ("runs", "uniform_fields", lambda text: to_json(list(map(name_of, json.loads(text))))),
            ("runs", "suspects", suspects_renamed),
        ]
        with self._db.transaction():
            for table, column, rewrite in rewrites:
                self._rewrite(table, column, "source = ?", source, rewrite)
            Catalog(self._db).register_fields(source, [name_of(old)])
            sql = "DELETE FROM source_fields WHERE source = ? AND name = ?"
            self._db.execute(sql, (source, old))
            self._db.execute(
                "DELETE FROM record_counts WHERE source = ? AND records = 0", (source,)
            )

    def _set(self, table: str, column: str, old: str, new: str) -> None:
        self._db.execute(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", (new, old))

    def _drop_state(self, source: str) -> None:
        self._drop_view(source)
        names = (source, source + _LIBRARY)
        for table, column in STATE_COLUMNS.items():
            self._db.execute(f"DELETE FROM {table} WHERE {column} IN ({marks(names)})", names)

    def _drop_view(self, source: str) -> None:
        missing = self._views.missing()
        for each in Catalog(self._db).sources():
            if each.name == source and each.view_name and source not in missing:
                self._db.execute(f"DROP VIEW {identifier(each.view_name)}")
        self._db.execute("UPDATE sources SET view_name = NULL WHERE name = ?", (source,))

    def _rewrite_alerts(self, old: str, new: str | None) -> None:
        def rewrite(text: str) -> str:
            return to_json(list(filter(None, (new if n == old else n for n in json.loads(text)))))

        self._rewrite(
            "alerts", "sources", "replace(sources, ?, '') <> sources", to_json(old), rewrite
        )

    def _rewrite(
        self, table: str, column: str, condition: str, value: str, rewrite: Callable[[str], str]
    ) -> None:
        """Pass a column's texts through `rewrite`, in the rows that meet the condition."""
        sql = f"SELECT id, CAST({column} AS TEXT) FROM {table} WHERE {condition} AND id > ?"
        for rows in pages_by_id(self._db, sql, value):
            changed = [(new, id_) for id_, text in rows if text and (new := rewrite(text)) != text]
            if changed:
                self._db.executemany(f"UPDATE {table} SET {column} = ? WHERE id = ?", changed)


def _step_for(step: str, old: str, new: str) -> str:
    """Health repeats a run's next step, so its commands must name the source as it is now."""
    pattern = rf"(?<=--source ){re.escape(old)}(?!\.?[\w-])|(?<=configs/){re.escape(old)}(?=\.json)"
    return re.sub(pattern, new, step)


def _work_for(text: str, keys: tuple[str, ...], old: str, new: str) -> str:
    work = json.loads(text)
    work["order"] |= {key: new for key in keys if work["order"].get(key) == old}
    return json.dumps(work)


def _plain(value: Any) -> Any:
    return to_json(value) if isinstance(value, dict | list) else value
