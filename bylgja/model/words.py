"""Splits text into words for searching, so that every store finds the same records."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

# Scripts without spaces between words: Thai, Lao, Burmese, Khmer, kana, Chinese and Hangul.
_UNSPACED = (
    "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1780-\u17d3\u3005-\u3007\u3041-\u3096"
    "\u30a1-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
)
# Indic vowel signs are parts of words, though `\w` leaves them out.
_INDIC = "\u0900-\u0963\u0966-\u0df3"
# Accents, Hebrew and Arabic points, and what is invisible inside a word.
_DROPPED = (
    "\u00ad\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u0640\u064b-\u065f\u0670\u200c\u200d"
    "\u2060\ufe00-\ufe0f"
)
# Letters that Unicode does not split into a base and an accent.
_PLAIN = dict(zip("øłđðħıþæœ", ("o", "l", "d", "d", "h", "i", "th", "ae", "oe"), strict=True))
_ASCII_WORD = re.compile("([a-z0-9]+)")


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
    plain = _dropped().sub("", split)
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
    for word, run in _any_word().findall(folded):
        tokens += [word] if word else [*run, *_pairs(run)]
    return tokens


def separate_tokens(folded: str) -> str:
    """Return text that gives the tokens of `tokens_of` when split at ASCII punctuation and spaces.

    This is much faster than listing the tokens, since most of a long text stays as it is.
    """
    if folded.isascii():
        return folded
    spaced = _non_ascii_separator().sub(" ", folded)
    if spaced.isascii():
        return spaced
    return _unspaced_run().sub(lambda run: f" {' '.join(tokens_of(run[0]))} ", spaced)


def parse_words(text: str) -> tuple[Word, ...]:
    """Parse a user's search text. A `*` after a word makes it a prefix. Nothing is an error."""
    folded = fold(text)
    matches = (_ASCII_WORD if folded.isascii() else _any_word()).finditer(folded)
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


# These patterns take milliseconds to compile, and ASCII text does not need them.
@cache
def _dropped() -> re.Pattern[str]:
    return re.compile(f"[{_DROPPED}]")


@cache
def _any_word() -> re.Pattern[str]:
    return re.compile(f"((?:[^\\W_{_UNSPACED}]|[{_INDIC}])+)|([{_UNSPACED}]+)")


@cache
def _non_ascii_separator() -> re.Pattern[str]:
    return re.compile(f"[^\\x00-\\x7f\\w{_INDIC}{_UNSPACED}]")


@cache
def _unspaced_run() -> re.Pattern[str]:
    return re.compile(f"[{_UNSPACED}]+")
