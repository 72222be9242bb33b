"""The word index, in FTS5.

Words are split and folded in Python; FTS5 only separates them at spaces and ASCII punctuation. A
field's words go into the column of its slot. Tokens with a `§`, which no word contains, record the
source of a record and the list element that a word is in.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from bylgja.model.terms import Word, fold, separate_tokens, texts_of, tokens_of
from bylgja.store.database import Database, marks
from bylgja.store.search.indexing import IndexedRecord, Wanted
from bylgja.store.sqlite.connection import DamagedError

_COLUMNS = 32
_ELEMENT_TAGS = 16
_FTS_TOKEN = re.compile(rb"[a-z0-9\x80-\xff]+")
_HASHED_BYTES = 100  # FTS5 cuts very long tokens


class Fts5Index:
    """Implements `WordIndex`."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, entries: Iterable[IndexedRecord]) -> None:
        self._write(entries, command="NULL")

    def remove(self, entries: Iterable[IndexedRecord]) -> None:
        self._write(entries, command="'delete'")

    def select(
        self, wanted: Sequence[Wanted], source_ids: Sequence[int] | None
    ) -> tuple[str, list[object]]:
        parts = [_expression(each) for each in wanted]
        if source_ids is not None:
            parts.append(" OR ".join(f'"§{source_id}"' for source_id in source_ids))
        expression = " AND ".join(f"({part})" for part in parts)
        return "SELECT rowid AS id FROM record_words WHERE record_words MATCH ?", [expression]

    def checksum(self, entry: IndexedRecord) -> int:
        """Return a checksum of which tokens are in which column of the record."""
        return entry.record_id * sum(
            number
            * sum(hash(t[:_HASHED_BYTES]) for t in set(_FTS_TOKEN.findall(text.encode().lower())))
            for number, text in enumerate(_columns_of(entry), start=1)
            if text
        )

    def stored_checksum(self) -> int | None:
        try:
            self._db.execute(
                "CREATE VIRTUAL TABLE IF NOT EXISTS temp.word_places "
                "USING fts5vocab (main, record_words, instance)"
            )
            places = self._db.stream(
                "SELECT CAST(term AS BLOB), sum(doc * (1 + substr(col, 2))) "
                "FROM temp.word_places GROUP BY term"
            )
            return sum(hash(token[:_HASHED_BYTES]) * weight for token, weight in places)
        except DamagedError:
            return None  # the file's pages are intact, so the damage is within the index

    def _write(self, entries: Iterable[IndexedRecord], command: str) -> None:
        # Insert row by row, because FTS5 flushes its buffer before each multi-row statement.
        rows = ((entry.record_id, *_columns_of(entry)) for entry in entries)
        for width, alike in groupby(rows, key=len):
            names = ", ".join(f"c{number}" for number in range(width - 1))
            self._db.executemany(
                f"INSERT INTO record_words (record_words, rowid, {names}) "
                f"VALUES ({command}, {marks(range(width))})",
                alike,
            )


def _columns_of(entry: IndexedRecord) -> list[str]:
    """Return the text of each column, up to the last one that is not empty."""
    columns = {0: f"§{entry.source_id}"}
    for name, value in entry.values.items():
        slot = entry.fields[name].slot
        text = _spaced(value) if isinstance(value, str) else _text(texts_of(value), slot)
        column = slot % _COLUMNS
        columns[column] = f"{columns[column]} {text}" if column in columns else text
    return [columns.get(column, "") for column in range(max(columns) + 1)]


def _spaced(text: str) -> str:
    # FTS5 splits and lowercases ASCII as we would, and faster.
    return text if text.isascii() else separate_tokens(fold(text))


def _text(texts: list[str], slot: int) -> str:
    if len(texts) <= 1:
        return _spaced("".join(texts))
    parts = [f"§list{slot}"]
    for number, text in enumerate(texts):
        tokens = tokens_of(fold(text))
        parts += [" ".join(tokens), f" {number % _ELEMENT_TAGS}§".join(["", *tokens])]
    return " ".join(parts)


def _expression(wanted: Wanted) -> str:
    if wanted.slots is None:
        return _all_of(wanted.words)
    return " OR ".join(
        f"c{slot % _COLUMNS} : ({_in_one_value(wanted.words, slot)})" for slot in wanted.slots
    )


def _in_one_value(words: Sequence[Word], slot: int) -> str:
    if len(words) == 1:
        return _all_of(words)
    in_elements = (f"({_all_of(words, f'{tag}§')})" for tag in range(_ELEMENT_TAGS))
    return " OR ".join([f'(({_all_of(words)}) NOT "§list{slot}")', *in_elements])


def _all_of(words: Sequence[Word], tag: str = "") -> str:
    """Return a query for all the words. Tokens are letters and digits, so need no escaping."""
    return " AND ".join(
        f'"{tag}{token}"' + ("*" if word.is_prefix and not word.is_unspaced else "")
        for word in words
        for token in word.tokens
    )
