"""The index of words, in FTS5.

Words are split and folded in Python; FTS5 only parts them at spaces and ASCII punctuation. A
field's words go to the column of its slot. Tokens with a `§`, which no word has, say which source
a record is of, and which element of a list a word is in.
"""

from collections.abc import Iterable, Sequence

from bylgja.model.terms import texts_of
from bylgja.model.words import Word, fold, tokens_of
from bylgja.store.database import Database
from bylgja.store.indexing import Entry, Wanted

_COLUMNS = 32
_ELEMENT_TAGS = 16
_NAMES = ", ".join(f"c{number}" for number in range(_COLUMNS))
_MARKS = ", ".join("?" * (_COLUMNS + 1))


class FullText:
    """Fills `WordIndex`."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, entries: Iterable[Entry]) -> None:
        self._db.executemany(
            f"INSERT INTO record_words (rowid, {_NAMES}) VALUES ({_MARKS})",
            ((entry.record_id, *columns_of(entry)) for entry in entries),
        )

    def remove(self, entries: Iterable[Entry]) -> None:
        self._db.executemany(
            f"INSERT INTO record_words (record_words, rowid, {_NAMES}) VALUES ('delete', {_MARKS})",
            ((entry.record_id, *columns_of(entry)) for entry in entries),
        )

    def select(
        self, wanted: Sequence[Wanted], source_ids: Sequence[int] | None
    ) -> tuple[str, list[object]]:
        parts = [_expression(each) for each in wanted]
        if source_ids is not None:
            parts.append(" OR ".join(f'"§{source_id}"' for source_id in source_ids))
        expression = " AND ".join(f"({part})" for part in parts)
        return "SELECT rowid AS id FROM record_words WHERE record_words MATCH ?", [expression]


def columns_of(entry: Entry) -> list[str]:
    """The text of each column."""
    columns = [""] * _COLUMNS
    columns[0] = f"§{entry.source_id}"
    for name, value in entry.values.items():
        slot = entry.fields[name].slot
        columns[slot % _COLUMNS] += " " + _text(texts_of(value), slot)
    return columns


def _text(texts: list[str], slot: int) -> str:
    if len(texts) <= 1:
        text = "".join(texts)
        # FTS5 splits and lowers ASCII as we would, and sooner.
        return text if text.isascii() else " ".join(tokens_of(fold(text)))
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
    """Tokens hold letters and digits alone, so nothing in them needs an escape."""
    return " AND ".join(
        f'"{tag}{token}"' + ("*" if word.is_prefix and not word.is_unspaced else "")
        for word in words
        for token in word.tokens
    )
