"""The index of words, as a tsvector for each record.

Words are split and folded in Python, and pass none of PostgreSQL's parsers or dictionaries. A word
is stored as `word§slot`, so one entry finds it in its field and, by its start, in any field.
"""

from collections.abc import Iterable, Sequence

from bylgja.model.terms import Word, fold, texts_of, tokens_of
from bylgja.store.database import Database
from bylgja.store.search.indexing import IndexedRecord, Wanted

_TOKEN_CHARACTERS = 100
_MOST_BYTES = 900_000  # a tsvector holds a megabyte
_ANY_WORD = "§any"  # marks a larger record, which is a candidate in every search of its source


class TsvectorIndex:
    """Implements `WordIndex`."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, entries: Iterable[IndexedRecord]) -> None:
        self._db.insert(
            "record_words",
            ("record_id", "words"),
            ((entry.record_id, " ".join(_lexemes_of(entry))) for entry in entries),
            may_exist=True,
        )

    def remove(self, entries: Iterable[IndexedRecord]) -> None:
        if ids := [entry.record_id for entry in entries]:
            self._db.execute("DELETE FROM record_words WHERE record_id = ANY (?)", (ids,))

    def select(
        self, wanted: Sequence[Wanted], source_ids: Sequence[int] | None
    ) -> tuple[str, list[object]]:
        expression = " & ".join(f"({_expression(each)})" for each in wanted)
        expression = f"({expression} | '{_ANY_WORD}')"
        if source_ids is not None:
            expression += f" & ({_any_of([f'§{source_id}' for source_id in source_ids])})"
        return "SELECT record_id AS id FROM record_words WHERE words @@ ?::TSQUERY", [expression]

    def checksum(self, entry: IndexedRecord) -> int:
        return hash((entry.record_id, frozenset(_lexemes_of(entry))))

    def stored_checksum(self) -> int:
        rows = self._db.stream("SELECT record_id, words::TEXT FROM record_words")
        return sum(hash((record_id, frozenset(words.split(" ")))) for record_id, words in rows)


def _lexemes_of(entry: IndexedRecord) -> set[str]:
    """Return the record's lexemes, quoted as in a tsvector. They never need escaping."""
    lexemes = {
        f"'{token[:_TOKEN_CHARACTERS]}§{entry.fields[name].slot}'"
        for name, value in entry.values.items()
        for token in tokens_of(fold("\n".join(texts_of(value))))
    }
    if len("  ".join(lexemes).encode()) > _MOST_BYTES:
        lexemes = {f"'{_ANY_WORD}'"}
    return lexemes | {f"'§{entry.source_id}'"}


def _expression(wanted: Wanted) -> str:
    return " & ".join(
        f"({_token_test(word, token[:_TOKEN_CHARACTERS], wanted.slots)})"
        for word in wanted.words
        for token in word.tokens
    )


def _token_test(word: Word, token: str, slots: Sequence[int] | None) -> str:
    if word.is_prefix and not word.is_unspaced:
        return f"'{token}':*"
    return f"'{token}§':*" if slots is None else _any_of([f"{token}§{slot}" for slot in slots])


def _any_of(lexemes: list[str]) -> str:
    return " | ".join(f"'{lexeme}'" for lexeme in lexemes or ["§none"])
