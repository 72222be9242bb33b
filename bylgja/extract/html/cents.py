"""Decides whether digits on both sides of a tag are one price, as in `$35<span>49</span>`.

The text of such an element is first written with a mark for each start and end tag. A mark says
what the tag's name and class suggest about the digits in it.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from bylgja.extract.html.tree import STRUCK_TAGS
from bylgja.extract.wordset import word_set
from bylgja.model.numbers import CURRENCY, has_decimals

# The marks are private-use characters from a plane that icon fonts leave alone.
_STARTS = "".join(map(chr, range(0x10FFE0, 0x10FFE7)))
_ENDS = "".join(map(chr, range(0x10FFF0, 0x10FFF7)))
_PLAIN, _SUP, _SMALL, _CENTS, _WHOLE, _FORMER, _OTHER = tuple(_STARTS)
_MARKS = _STARTS + _ENDS

_BY_TAG = {"sup": _SUP, "sub": _SMALL, "small": _SMALL, "a": _OTHER}
_BY_TAG |= dict.fromkeys(STRUCK_TAGS, _FORMER)
_BY_CLASS = {
    _CENTS: word_set(
        "cent cents centimes centavos centesimi dec decimal decimals decimales decimali fraction "
        "fractional frac minor pence penny pennies coins kopecks kurus sup super superscript"
    ),
    _WHOLE: word_set("whole int integer major dollars euros pounds characteristic"),
    _FORMER: word_set("old was former previous strike strikethrough crossed rrp msrp compare"),
    _OTHER: word_set(
        "qty quantity count review reviews rating ratings stars votes stock sold left percent "
        "discount saving savings badge footnote note sku points sizes"
    ),
}
_CLASS_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_MARK = re.compile(f"[{_MARKS}]")
_SEAM = re.compile(
    rf"(?<=\d)(?P<gap>[{_MARKS} .,]*+(?:(?P<currency>{CURRENCY})[{_MARKS} ]*+)?)(?P<digits>\d++)"
)
_LAST_NUMBER = re.compile(rf"(?:({CURRENCY}) ?)?(\d(?:[\d.,'’]| (?=\d{{3}}))*)$")
_CURRENCY_NEXT = re.compile(rf" ?{CURRENCY}(?![^\W\d])")
# What may follow a price, as opposed to a word that the digits count.
_PRICE_END = re.compile(
    rf" ?(?:$|[^\w\s%]|(?:{CURRENCY}|(?i:each|ea|per|pro|par|in[ck]l?|ex[ck]?l?))(?![^\W\d]))"
)
_GOES_ON = re.compile(r" ?%|[.,:/-]\d")
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
LOWERED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
_WITH_RAISED_CENTS = re.compile(r"\d[⁰¹²³⁴-⁹]{2}")
_APART = " | "
_NEAR = 60  # characters, with marks, that are looked at on each side of a seam


@lru_cache(maxsize=1024)
def marks_for(tag: str, classes: str | None) -> tuple[str, str]:
    """Return the marks for an element's start and end."""
    words = {word.lower() for word in _CLASS_WORD.findall(classes or "")}
    by_class = next((mark for mark, names in _BY_CLASS.items() if words & names), None)
    by_tag = _BY_TAG.get(tag, _PLAIN)
    is_by_tag = by_tag == _FORMER or (by_tag == _SUP and by_class != _OTHER)
    start = by_tag if is_by_tag else by_class or by_tag
    return start, _ENDS[_STARTS.index(start)]


def join_cents(marked: str) -> str:
    """Return the text without marks, with cents raised (`35⁴⁹`) and other numbers kept apart."""
    parts: list[str] = []
    end, cents_end = 0, -1
    for seam in _SEAM.finditer(marked):
        if _MARK.search(seam["gap"]):
            text = _Seam(seam, follows_cents=seam.start() == cents_end).rewritten()
            parts += marked[end : seam.start()], text
            end = seam.end()
            cents_end = end if seam["digits"] not in text else cents_end
    return _unmarked("".join(parts) + marked[end:]).strip()


def with_cents_of(joined: str, part: str) -> str:
    """Return a part of the visible text, with the cents raised that `joined` has raised."""
    for cents in _WITH_RAISED_CENTS.findall(joined)[:1]:
        fused = re.compile(rf"{cents[0]} ?{cents[1:].translate(LOWERED)}(?!\d)")
        part = fused.sub(cents, part, count=1)
    return part


def _unmarked(marked: str) -> str:
    return re.sub("  +", " ", _MARK.sub("", marked))


class _Seam:
    """Two runs of digits with a tag between them, and perhaps a space, separator or currency."""

    def __init__(self, seam: re.Match[str], follows_cents: bool) -> None:
        text, start, end = seam.string, seam.start(), seam.end()
        self.gap, self.digits = _unmarked(seam["gap"]), seam["digits"]
        self.currency = seam["currency"]
        before = _LAST_NUMBER.search(_unmarked(text[max(0, start - _NEAR) : start]))
        assert before is not None
        self.has_prefix, self.whole = bool(before[1]), before[2]
        self.is_complete = follows_cents or has_decimals(self.whole)
        rest = text[end : end + _NEAR]
        self.after, self.inside = _unmarked(rest), _MARK.split(rest)[0]
        self.opened: list[str] = []  # the elements that hold the second run but not the first
        self.closed = list(self._read_tags(seam["gap"]))  # and the other way round
        suffix = _CURRENCY_NEXT.match(self.after)
        self.has_suffix = bool(suffix) and self.after.lstrip().startswith(self.currency or "")
        self.ends_price = bool(_PRICE_END.match(self.after))
        # No word follows the second run inside its own element.
        self.is_alone = bool(_PRICE_END.match(self.inside)) if self.opened else self.ends_price

    def _read_tags(self, gap: str) -> Iterator[str]:
        for mark in _MARK.findall(gap):
            if mark in _STARTS:
                self.opened.append(mark)
            elif self.opened:
                self.opened.pop()
            else:
                yield _STARTS[_ENDS.index(mark)]

    def rewritten(self) -> str:
        """Return what should stand in place of the gap and the second run."""
        as_written, apart = self.gap + self.digits, self.gap + _APART + self.digits
        raised = self.digits.translate(_RAISED)
        is_touching_sup = _SUP in self.opened and not self.gap
        if self.gap in (".", ",") and not self.is_complete:
            return as_written
        if self._is_another_number():
            if is_touching_sup:
                return ""  # a footnote
            return as_written if self._second_has_the_sign() else apart
        if len(self.digits) != 2 or _GOES_ON.match(self.after):
            if is_touching_sup:
                return raised
            if _CENTS in self.opened and not (self.gap.strip() or _GOES_ON.match(self.after)):
                return ("," if "." in self.whole else ".") + self.digits
            return as_written if self.gap.strip() or self._may_be_thousands() else apart
        if is_touching_sup or self._is_cents():
            return f"{raised} {self.currency}" if self.currency else raised
        if self.is_alone and self.ends_price:
            return as_written  # it may be cents, which the number parser settles or refuses
        return as_written if self._second_has_the_sign() else apart

    def _second_has_the_sign(self) -> bool:
        """Return whether a currency between the runs belongs to the second, as in `$35 $49`."""
        touches = self.gap.startswith(" ") and not self.gap.endswith(" ") and not self.has_suffix
        return bool(self.currency) and (self.has_prefix or touches)

    def _is_another_number(self) -> bool:
        if self.is_complete or (self.currency and (self.has_prefix or self.has_suffix)):
            return True
        if (_FORMER in self.opened) != (_FORMER in self.closed):
            return True
        return (_OTHER in self.opened and _CENTS not in self.opened) or (
            _OTHER in self.closed and _WHOLE not in self.closed
        )

    def _is_cents(self) -> bool:
        if _CENTS in self.opened:
            return True
        if not self.is_alone:
            return False
        if _SUP in self.opened or _SMALL in self.opened or _WHOLE in self.closed or not self.gap:
            return True
        # With a space between them, two elements side by side may as well be two numbers.
        is_nested = not (self.closed or self.currency) and self.ends_price
        return is_nested and (self.has_prefix or (self.has_suffix and not self.inside))

    def _may_be_thousands(self) -> bool:
        """Return whether the second run may go on with the first, as in `1 <b>299</b> €`."""
        is_counted = not (self.is_alone and (self.ends_price or not self.gap))
        is_percentage = self.after.lstrip().startswith("%")
        return not (len(self.digits) == 2 or is_percentage or (self.has_prefix and is_counted))
