"""Converts values to the words and terms that are indexed, so that every store finds the same.

A word is a folded piece of a text. A term is a byte string that compares and sorts as a whole value
should. Its first byte is its kind, so a number is never compared with a time or with text.
"""

import re
import struct
import sys
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache

from bylgja.model.clock import iso, parse_time
from bylgja.model.numbers import LONGEST_AMOUNT, NumberError, read_amount, respell
from bylgja.model.records import Value

# Scripts without spaces between words: Thai, Lao, Burmese, Khmer, kana, Chinese and Hangul.
_UNSPACED = (
    "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1780-\u17d3\u3005-\u3007\u3041-\u3096"
    "\u30a1-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
)
# Indic vowel signs are parts of words, though `\w` leaves them out.
_INDIC = "\u0900-\u0963\u0966-\u0df3"
# Accents, Hebrew and Arabic points, and what is invisible inside a word.
_DROPPED = (
    "[\u00ad\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u0640\u064b-\u065f\u0670\u200c\u200d"
    "\u2060\ufe00-\ufe0f]"
)
# Letters that Unicode does not split into a base and an accent.
_PLAIN = dict(zip("øłđðħıþæœ", ("o", "l", "d", "d", "h", "i", "th", "ae", "oe"), strict=True))
_ASCII_WORD = re.compile("([a-z0-9]+)")
# These take milliseconds to compile, and ASCII text does not need them, so they go through
# `_compiled` when they are first used.
_ANY_WORD = f"((?:[^\\W_{_UNSPACED}]|[{_INDIC}])+)|([{_UNSPACED}]+)"
_NON_ASCII_SEPARATOR = f"[^\\x00-\\x7f\\w{_INDIC}{_UNSPACED}]"
_UNSPACED_RUN = f"[{_UNSPACED}]+"
_compiled: Callable[[str], re.Pattern[str]] = cache(re.compile)

NUMBER, TIME, TEXT, END = b"\x01", b"\x02", b"\x03", b"\x04"
BLANK = b""  # the term of null, blank text and an empty list, which count as no value
TERM_BYTES = 120  # of a longer text, only this much is indexed and sorted by

_FOLDED_CHARACTERS = 300
_EARLY_DIGIT = re.compile(r"\D{0,8}\d")  # lets most text skip the slower patterns
# The commonest amounts, on which all rules agree.
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?|[$£€]([0-9]+(?:\.[0-9]{2})?)")
_ISO_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9:.+Z-]+)?")
_DOUBLE = struct.Struct(">d")
_INVERT = bytes(range(255, -1, -1))


@dataclass(frozen=True, slots=True)
class Word:
    """A folded word that is searched for."""

    text: str
    is_prefix: bool = False
    is_unspaced: bool = False  # found anywhere inside a run of such characters

    @property
    def tokens(self) -> list[str]:
        """The tokens that an index holds for any text that contains this word."""
        return _pairs(self.text) if self.is_unspaced and len(self.text) > 1 else [self.text]

    def is_in(self, folded: str) -> bool:
        if self.text not in folded:
            return False
        if self.is_unspaced:
            return True
        if folded.isascii():
            ending = "" if self.is_prefix else "(?![a-z0-9])"
            return bool(re.search(f"{self.text}(?<![a-z0-9]{self.text}){ending}", folded))
        if self.is_prefix:
            return any(token.startswith(self.text) for token in tokens_of(folded))
        return self.text in tokens_of(folded)


def fold(text: str) -> str:
    """Return `text` without case, accents or width: `Þórsmörk` becomes `thorsmork`."""
    if text.isascii():
        return text.lower()
    # NFKD would turn these signs into letters at the end of the previous word.
    spaced = text.replace("™", " ").replace("℠", " ")
    split = unicodedata.normalize("NFKD", spaced).casefold()
    plain = _compiled(_DROPPED).sub("", split)
    for letter, base in _PLAIN.items():
        if plain.isascii():
            return plain
        plain = plain.replace(letter, base)
    return unicodedata.normalize("NFC", plain)


def tokens_of(folded: str) -> list[str]:
    """Return the words of folded text. An unspaced run gives each character and each pair."""
    if folded.isascii():
        return _ASCII_WORD.findall(folded)
    tokens = []
    for word, run in _compiled(_ANY_WORD).findall(folded):
        tokens += [word] if word else [*run, *_pairs(run)]
    return tokens


def separate_tokens(folded: str) -> str:
    """Return text that gives the tokens of `tokens_of` when split at ASCII punctuation and spaces.

    This is much faster than listing the tokens, since most of a long text stays as it is.
    """
    if folded.isascii():
        return folded
    spaced = _compiled(_NON_ASCII_SEPARATOR).sub(" ", folded)
    if spaced.isascii():
        return spaced
    return _compiled(_UNSPACED_RUN).sub(lambda run: f" {' '.join(tokens_of(run[0]))} ", spaced)


def parse_words(text: str) -> tuple[Word, ...]:
    """Parse a user's search text. A `*` after a word makes it a prefix. Nothing is an error."""
    folded = fold(text)
    matches = (_ASCII_WORD if folded.isascii() else _compiled(_ANY_WORD)).finditer(folded)
    words = (
        Word(match[0], folded.startswith("*", match.end()), is_unspaced=not match[1])
        for match in matches
    )
    return tuple(dict.fromkeys(words))


def has_words(text: str, words: Iterable[Word]) -> bool:
    folded = fold(text)
    return all(word.is_in(folded) for word in words)


def _pairs(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(len(run) - 1)]


def elements(value: Value) -> list[Value]:
    """Return the single values in a value: itself, or the contents of its lists and objects.

    Nulls are left out.
    """
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [element for each in value for element in elements(each)]
    return [] if value is None else [value]


def text_of(element: Value) -> str:
    return str(element).lower() if isinstance(element, bool) else str(element)


def texts_of(value: Value) -> list[str]:
    """Return the texts to search for words: one for each element, with its key in an object."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, list):
        return [text for each in value for text in texts_of(each)]
    if isinstance(value, dict):
        return [f"{label} {text}" for label, each in value.items() for text in texts_of(each)]
    return [] if value is None else [text_of(value)]


def number_in(text: str) -> int | float | None:
    """Return the number of a text that is one amount, as a typed field reads it, or else None.

    A spelling that stays ambiguous, such as a bare `1.299`, is read as in English.
    """
    if len(text) > LONGEST_AMOUNT:
        return None
    if plain := _PLAIN_NUMBER.fullmatch(text):
        digits = plain[1] or text
        return float(digits) if "." in digits else int(digits)
    try:
        number = read_amount(respell(text), usual_separator=".")
    except NumberError:
        return None
    if number is None:
        return None
    return int(number) if number == int(number) else float(number)


def as_number(value: Value) -> float | None:
    """Return a number, or the number in a text such as `$19.90`, as a float. Else return None."""
    number = number_in(value.strip()) if isinstance(value, str) else value
    if isinstance(number, bool) or not isinstance(number, int | float):
        return None
    return float(number) if abs(number) < 1e300 else None


def _time_in(text: str) -> str | None:
    """Return an ISO 8601 date or time in the stored format, or None for any other text."""
    if not _ISO_TIME.fullmatch(text):
        return None
    try:
        return iso(parse_time(text))
    except (ValueError, OverflowError):
        return None


def term_of(element: Value) -> bytes:
    """Return the term of a single value."""
    if isinstance(element, str) and len(element := element.strip()) > LONGEST_AMOUNT:
        return _text_term(element)
    return _short_term(element) if isinstance(element, (str, int, float)) else BLANK


def indexed_term(element: Value) -> bytes:
    """Return the first TERM_BYTES of a single value's term."""
    if isinstance(element, str) and len(element) > _FOLDED_CHARACTERS:
        # Folding a long text is slow, and its start nearly always fills the term by itself.
        start = _text_term(element[:_FOLDED_CHARACTERS].strip())
        if len(start) > 2 * TERM_BYTES and len(element.strip()) > LONGEST_AMOUNT:
            return start[:TERM_BYTES]
    return term_of(element)[:TERM_BYTES]


def indexed_terms(value: Value) -> set[bytes]:
    """Return the terms by which a field's value is looked up and sorted."""
    return {term for element in elements(value) if (term := indexed_term(element))}


@lru_cache(maxsize=4096, typed=True)  # short values repeat: brands, dates, ratings
def _short_term(element: str | float) -> bytes:
    if isinstance(element, (int, float)) and not isinstance(element, bool):
        return _number_term(element)
    text = text_of(element)
    if _EARLY_DIGIT.match(text):
        if text[4:5] == "-" and (moment := _time_in(text)):
            return TIME + moment.encode()
        if (number := number_in(text)) is not None:
            return _number_term(number)
    return _text_term(text) if text else BLANK


def _text_term(text: str) -> bytes:
    return TEXT + fold(text).encode("utf-8", "replace")


def _number_term(number: float) -> bytes:
    packed = _DOUBLE.pack(min(abs(number), sys.float_info.max))
    return NUMBER + (b"\x00" + packed.translate(_INVERT) if number < 0 else b"\x01" + packed)
