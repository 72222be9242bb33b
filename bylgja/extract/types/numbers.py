"""Finds the amount in a text.

price-parser knows the currencies and reads the digits. The rules here choose the amount, keep its
sign, and refuse what price-parser would guess.
"""

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from itertools import islice

from bylgja.extract.errors import ConversionError
from bylgja.extract.types.languages import decimal_separator_of
from bylgja.extract.wordset import word_set

_MAX_AMOUNTS = 200
_MAX_CHARACTERS = 40
_NEAR = 16  # characters beside an amount in which its currency and sign can stand

_SPELLINGS = str.maketrans("−’‘´`ʼ٫٬，．", "-'''''.,,.", "\u200e\u200f\u061c")
_AMOUNT = re.compile(
    r"""(?: \d{1,3}(?:[ ]\d{3}(?!\d))+ | \d+ | (?<![\w.,])[.,]\d+ ) (?:[.,']\d+)*""", re.X
)
_SCIENTIFIC = re.compile(r"[-+]?\d{1,20}(?:\.\d{1,20})?[eE][-+]?\d{1,2}")
_GROUPED = re.compile(r"\d*|(?!0)\d{1,3}(?:(?:_\d{3})+|(?:_\d\d)+_\d{3})")
_SPLIT_CENTS = re.compile(r"(?:([.,]) | ?€ ?)(\d\d)(?![\d%]|[.,]\d)")
_RAISED_CENTS = re.compile(r"(?<![\d.,])(\d++(?:([.,])\d{3})*+)([⁰¹²³⁴-⁹]{2})(?![⁰¹²³⁴-⁹])")
_LOWERED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
_NO_CENTS = re.compile(r"([.,])[-–—](?!\d)")  # as in `1.899,-`
_RANGE = re.compile(r" ?(?:[-–—~]|to|bis|à|a|tot|till|до) ?", re.I)
_MINUS = re.compile(r"(?:^|[\s(:=])[-–]$")
_SCALE = re.compile(
    r"(?:[kKMmB]|bn| ?(?i:thousand|million|billion|mio|mln|mrd|lakhs?|crores?))"
    r"(?![^\W_]|-[^\W\d])|[万萬만億亿억]"
)
_POWERS = {  # the others are 6
    **dict.fromkeys(("k", "thousand"), 3),
    **dict.fromkeys("万萬만", 4),
    **dict.fromkeys(("lakh", "lakhs"), 5),
    **dict.fromkeys(("crore", "crores"), 7),
    **dict.fromkeys("億亿억", 8),
    **dict.fromkeys(("b", "bn", "billion", "mrd"), 9),
}
_IN_PARTS = re.compile(r"\d(?:[万萬만億亿억] ?\d|[千천])")  # as in `1万2000円`
_FRACTION = re.compile(r" ?[¼-¾⅐-⅞]")
# Their minor unit has three digits, so a currency sign does not settle `1.250`.
_THOUSANDTHS = word_set("BHD BD IQD JOD JD KWD KD LYD OMR RO TND DT د.ك د.ب ر.ع د.ت د.أ")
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
    text = " ".join(text.translate(_SPELLINGS).split())
    text = _RAISED_CENTS.sub(lambda cents: _lowered(cents, decimal_separator), text)
    if _SCIENTIFIC.fullmatch(text):
        return Decimal(text)
    amounts = [_amount(text, match) for match in islice(_AMOUNT.finditer(text), _MAX_AMOUNTS)]
    if not amounts:
        raise ConversionError("it holds no number; set `default`, or fix it with a `stage`")
    amount, upper = _choose(text, amounts)
    _refuse_oddities(text, amount, is_whole)
    digits, currency = _with_cents(text, amount)
    currency = currency or upper.currency
    if no_cents := _NO_CENTS.match(text, amount.end):
        decimal_separator = decimal_separator or no_cents[1]
    separator = decimal_separator or _separator(digits, currency, language, is_whole)
    number = _read(digits, separator)
    scale = amount.scale
    if not scale and upper.scale and number <= _read(upper.digits, separator):
        scale = upper.scale  # `$90-120k`
    number = number.scaleb(_power(scale, currency))
    return -number if amount.is_negative else number


def _lowered(cents: re.Match[str], decimal_separator: str | None) -> str:
    """Rewrite `1.299⁹⁹` as `1.299,99`."""
    separator = decimal_separator or ("," if cents[2] == "." else ".")
    return cents[1] + separator + cents[3].translate(_LOWERED)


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
        for name in (*SAFE_CURRENCY_SYMBOLS, *others, *_MORE_CURRENCIES, *_THOUSANDTHS)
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
    if len(amount.digits) > _MAX_CHARACTERS or _FRACTION.match(text, amount.end):
        raise ConversionError("it is too long or has a fraction; fix it with a `stage`")
    if _IN_PARTS.search(text, max(0, amount.start - 3), amount.end + 3):
        raise ConversionError("it is written in several parts; add them up with a `stage`")
    if _is_percentage(text, amount) and not is_whole and re.search(r"[^\W\d]", text):
        # Where a price usually stands, a shop may print `40% off`.
        raise ConversionError("it is a percentage; if that is wanted, pick it out with `pattern`")
    if re.fullmatch(r"\W[.,]", text[max(0, amount.start - 2) : amount.start]):
        raise ConversionError("a stray mark stands before it; fix it with a `stage`")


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
    if not cents or re.search(r"[.,]\d\d?$", amount.digits):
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


def _separator(digits: str, currency: str | None, language: str | None, is_whole: bool) -> str:
    """Return the decimal separator of this spelling, even if the digits have no decimals."""
    marks: list[str] = re.findall("[.,]", digits)
    if not marks:
        return "."
    mark, other = marks[-1], "," if marks[-1] == "." else "."
    if len(marks) > 1:
        return mark if marks.count(mark) == 1 else other
    whole, fraction = digits.split(mark)
    if len(fraction) != 3 or not 0 < len(whole) <= 3 or not whole.isdigit() or int(whole) == 0:
        return mark
    if currency and currency not in _THOUSANDTHS:
        return other
    if separator := decimal_separator_of(language):
        return separator
    if is_whole:
        return other
    raise ConversionError(
        f"the '{mark}' may mark decimals or thousands; set `decimal_separator` or `language`"
    )


def _read(digits: str, separator: str) -> Decimal:
    from price_parser.parser import parse_number as read_digits

    whole, _, fraction = digits.partition(separator)
    is_regular = _GROUPED.fullmatch(re.sub(r"\D", "_", whole)) and (fraction or "0").isdigit()
    number = read_digits(digits.replace("'", ""), separator) if is_regular else None
    if number is None:
        raise ConversionError(
            f"{digits} is not a number with '{separator}' before its decimals; "
            "check `decimal_separator`, or fix it with a `stage`"
        )
    return number


def _power(scale: str, currency: str | None) -> int:
    if not scale or (scale == "m" and not currency):
        return 0
    if scale in ("K", "M", "B") and not currency:
        raise ConversionError(f"'{scale}' may be a unit or a multiple; settle it with a `stage`")
    return _POWERS.get(scale.lower(), 6)
