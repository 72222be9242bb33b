"""What checking takes in PostgreSQL. The pages on its disk are the server's to check."""

from bylgja.store.checking import DERIVED_TABLES, Checker
from bylgja.store.postgres.connection import PostgresDatabase
from bylgja.store.postgres.fulltext import FullText, lexemes_of
from bylgja.store.postgres.opening import expected_objects
from bylgja.store.postgres.views import PostgresViews
from bylgja.store.search.indexing import Entry


class PostgresChecker(Checker):
    _db: PostgresDatabase

    def __init__(self, db: PostgresDatabase) -> None:
        super().__init__(db, FullText(db), PostgresViews(db))

    def _missing(self) -> dict[str, str]:
        present = self._db.relations()
        return {name: sql for name, sql in expected_objects().items() if name not in present}

    def _empty_derived_tables(self) -> None:
        # Not TRUNCATE, which would empty them for a search that is under way too.
        for table in self._db.relations().keys() & DERIVED_TABLES:
            self._db.execute(f"DELETE FROM {table}")

    def _words_sum(self, entry: Entry) -> int:
        return hash((entry.record_id, frozenset(lexemes_of(entry))))

    def _stored_words_sum(self) -> int:
        rows = self._db.stream("SELECT record_id, words::TEXT FROM record_words")
        return sum(hash((record_id, frozenset(words.split(" ")))) for record_id, words in rows)
