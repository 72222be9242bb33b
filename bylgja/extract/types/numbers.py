"""Finds the amount in a text.

price-parser knows the currencies, and `model.numbers` reads the digits. The rules here choose the
amount among other words, keep its sign, and refuse what would be a guess.
"""

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from itertools import islice, pairwise

from bylgja.extract.errors import ConversionError
from bylgja.extract.former import is_reading_formerly
from bylgja.extract.types.languages import decimal_separator_of
from bylgja.model.numbers import (
    DIGITS,
    LONGEST_AMOUNT,
    SCALE,
    THOUSANDTHS,
    NumberError,
    has_decimals,
    power_of,
    read_amount,
    read_digits,
    respell,
    separator_in,
)

_MAX_AMOUNTS = 200
_NEAR = 16  # characters beside an amount in which its currency and sign can stand

_AMOUNT = re.compile(DIGITS)
_SCIENTIFIC = re.compile(r"[-+]?\d{1,20}(?:\.\d{1,20})?[eE][-+]?\d{1,2}")
_SPLIT_CENTS = re.compile(r"(?:([.,]) | ?€ ?)(\d\d)(?![\d%]|[.,]\d)")
_SPACE_BEFORE_CENTS = re.compile(r"(?<=\d) ([.,]) ?(?=\d\d(?![\d%]|[.,]\d))")
_NO_CENTS = re.compile(r"([.,])[-–—](?!\d)")  # as in `1.899,-`
_RANGE = re.compile(r" ?(?:[-–—~]|to|bis|à|a|tot|till|до) ?", re.I)
_MINUS = re.compile(r"(?:^|[\s(:=])[-–]$")
_SCALE = re.compile(SCALE)
_IN_PARTS = re.compile(r"\d(?:[万萬만億亿억] ?\d|[千천])")  # as in `1万2000円`
_FRACTION = re.compile(r" ?[¼-¾⅐-⅞]")
_MORE_CURRENCIES = ("р", "Р", "円", "元", "원", "đ", "र", "ریال", "TL", "Rs", "kr", "Kr", "Euro")


@dataclass(frozen=True, slots=True)
class _Amount:
    digits: str
    start: int
    end: int
    currency: str | None
    is_negative: bool
    scale: str  # as in `90k` or `2 million`


def parse_number(
    text: str,
    decimal_separator: str | None = None,
    language: str | None = None,
    is_whole: bool = False,
) -> Decimal:
    """Return the first amount, preferring one beside a currency. Raises ConversionError."""
    text, usual = respell(text, decimal_separator), decimal_separator_of(language)
    try:
        number = read_amount(text, decimal_separator, usual, is_whole)
        return _among_words(text, decimal_separator, usual, is_whole) if number is None else number
    except NumberError as error:
        raise ConversionError(str(error)) from None


def _among_words(
    text: str, decimal_separator: str | None, usual: str | None, is_whole: bool
) -> Decimal:
    knows_loose_cents = not is_reading_formerly()
    text = _SPACE_BEFORE_CENTS.sub(_closed_gap, text) if knows_loose_cents else text
    if _SCIENTIFIC.fullmatch(text):
        return Decimal(text)
    amounts = [_amount(text, match) for match in islice(_AMOUNT.finditer(text), _MAX_AMOUNTS)]
    if not amounts:
        raise ConversionError("it holds no number; set `default`, or fix it with a `stage`")
    amount, upper = _choose(text, amounts)
    _refuse_oddities(text, amount, is_whole)
    digits, currency = _with_cents(text, amount)
    lacks_cents = knows_loose_cents and digits == amount.digits
    if lacks_cents and _may_have_loose_cents(text, amount, amounts, is_whole):
        raise ConversionError("two digits after a space may be its cents; settle it with a `stage`")
    currency = currency or upper.currency
    if no_cents := _NO_CENTS.match(text, amount.end):
        decimal_separator = decimal_separator or no_cents[1]
    separator = decimal_separator or separator_in(digits, currency, usual, is_whole)
    number = read_digits(digits, separator)
    scale = amount.scale
    if not scale and upper.scale and number <= read_digits(upper.digits, separator):
        scale = upper.scale  # `$90-120k`
    number = number.scaleb(power_of(scale, currency))
    return -number if amount.is_negative else number


def _closed_gap(gap: re.Match[str]) -> str:
    return gap[0] if has_decimals(gap.string[max(0, gap.start() - 3) : gap.start()]) else gap[1]


@cache
def _currency_patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return patterns for a currency at the end of a text and at its start."""
    from price_parser.parser import OTHER_CURRENCY_SYMBOLS, SAFE_CURRENCY_SYMBOLS

    # Short words such as `m`, `ft` and `in` are units more often than they are money.
    others = (
        name
        for name in OTHER_CURRENCY_SYMBOLS
        if not name.isascii() or (name.lower() != name and len(name) > 1)
    )
    names = {
        name.strip(" .\u200f")
        for name in (*SAFE_CURRENCY_SYMBOLS, *others, *_MORE_CURRENCIES, *THOUSANDTHS)
    }
    choice = "|".join(map(re.escape, sorted(names - {"", "ALL", "TOP"}, key=len, reverse=True)))
    letter = r"[A-Za-zÀ-ɏА-я]"
    return (
        re.compile(rf"(?:(?<!{letter})|(?!{letter}))({choice})\.? ?-?$"),
        re.compile(rf"(?:[.,][-–]+)? ?({choice})(?:(?!{letter})|(?<!{letter}))"),
    )


def _amount(text: str, match: re.Match[str]) -> _Amount:
    start, end = match.span()
    before = text[max(0, start - _NEAR) : start]
    ending, starting = _currency_patterns()
    prefix = ending.search(before)
    scale = None if starting.match(text, end) else _SCALE.match(text, end)
    suffix = starting.match(text, scale.end() if scale else end)
    # In `2 $5` the sign belongs to the amount that it touches.
    if suffix and suffix[0].startswith(" ") and text[suffix.end() : suffix.end() + 1].isdigit():
        suffix = None
    sign_place = before[: prefix.start()] if prefix else before
    is_negative = bool(_MINUS.search(sign_place)) or bool(prefix and before.endswith("-"))
    currency = prefix[1] if prefix else suffix[1] if suffix else None
    return _Amount(match[0], start, end, currency, is_negative, scale[0].strip() if scale else "")


def _choose(text: str, amounts: list[_Amount]) -> tuple[_Amount, _Amount]:
    """Return the amount and the upper end of its range, which is itself if there is no range."""
    pairs = [
        (low, high if high.start > low.end and _is_range(text, low, high) else low)
        for low, high in zip(amounts, [*amounts[1:], amounts[-1]], strict=True)
    ]
    for amount, upper in pairs:
        if amount.currency or upper.currency or _with_cents_currency(text, amount):
            return amount, upper
    return next((pair for pair in pairs if not _is_percentage(text, pair[0])), pairs[0])


def _refuse_oddities(text: str, amount: _Amount, is_whole: bool) -> None:
    if len(amount.digits) > LONGEST_AMOUNT or _FRACTION.match(text, amount.end):
        raise ConversionError("it is too long or has a fraction; fix it with a `stage`")
    if _IN_PARTS.search(text, max(0, amount.start - 3), amount.end + 3):
        raise ConversionError("it is written in several parts; add them up with a `stage`")
    if _is_percentage(text, amount) and not is_whole and re.search(r"[^\W\d]", text):
        # Where a price usually stands, a shop may print `40% off`.
        raise ConversionError("it is a percentage; if that is wanted, pick it out with `pattern`")
    if re.fullmatch(r"\W[.,]", text[max(0, amount.start - 2) : amount.start]):
        raise ConversionError("a stray mark stands before it; fix it with a `stage`")


def _may_have_loose_cents(
    text: str, chosen: _Amount, amounts: list[_Amount], is_whole: bool
) -> bool:
    """Return whether the amount is a half of `$35 49`, `35 49 €` or `35 $ 49`."""
    for whole, cents in pairwise(amounts):
        if chosen not in (whole, cents) or len(cents.digits) != 2 or has_decimals(whole.digits):
            continue
        gap, after = text[whole.end : cents.start], text[cents.end :]
        suffix = _currency_patterns()[1].match(after)
        is_last = not re.match(r" ?[\w%]", after)
        is_first = not text[: whole.start].strip() or text[: whole.start].endswith(": ")
        if gap == " " and whole.currency:
            return is_last and not suffix
        if gap == " ":
            return is_first and (bool(suffix) or (not after and not is_whole))
        if whole.currency and gap.strip() == whole.currency and gap != f" {whole.currency}":
            return is_first and is_last and not suffix
    return False


def _is_range(text: str, low: _Amount, high: _Amount) -> bool:
    return bool(_RANGE.fullmatch(text[low.end : high.start].removeprefix(low.scale)))


def _is_percentage(text: str, amount: _Amount) -> bool:
    return text.startswith(("%", " %"), amount.end)


def _with_cents_currency(text: str, amount: _Amount) -> str | None:
    """Return the currency that follows the cents in `118, 99 TL`."""
    cents = _SPLIT_CENTS.match(text, amount.end)
    suffix = _currency_patterns()[1].match(text, cents.end()) if cents and cents[1] else None
    return suffix[1] if suffix else None


def _with_cents(text: str, amount: _Amount) -> tuple[str, str | None]:
    """Return the digits and currency, joined with cents that stood in an element of their own."""
    cents = _SPLIT_CENTS.match(text, amount.end)
    if not cents or has_decimals(amount.digits):
        return amount.digits, amount.currency
    is_last = cents.end() == len(text)
    if not cents[1]:  # `35€ 99`
        is_joined = is_last or (" " not in cents[0] and not text.startswith("€", cents.end()))
        separator = "." if "," in amount.digits else ","
        return amount.digits + (separator + cents[2] if is_joined else ""), amount.currency
    trailing = _with_cents_currency(text, amount)
    if cents[1] == "," and not (trailing or amount.currency):
        return amount.digits, None  # `10, 12` is a list
    if not (is_last or trailing):
        raise ConversionError("its cents stand apart; join them with a `stage`")
    return amount.digits + cents[1] + cents[2], amount.currency or trailing
