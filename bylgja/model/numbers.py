"""Reads an amount such as `$1.299` or `-5,00 €`, for typed fields and for searches alike.

The stored index of terms follows from `read_amount`. So it knows its currencies without a library,
and a change to what it returns needs a migration that empties `record_terms`.
"""

import re
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from decimal import Decimal

LONGEST_AMOUNT = 40

# These are patterns' sources, which are compiled on first use: most commands read no amount.
DIGITS = r"(?:\d{1,3}(?: \d{3}(?!\d))+|\d+|(?<![\w.,])[.,]\d+)(?:[.,']\d+)*"
SCALE = (
    r"(?:[kKMmB]|bn| ?(?i:thousand|million|billion|mio|mln|mrd|lakhs?|crores?))"
    r"(?![^\W_]|-[^\W\d])|[万萬만億亿억]"
)
CURRENCY = (
    r"(?:(?:[A-Z]{1,3} ?)?[$£¥]|[¢₠-₿฿￥֏৳៛﷼円元원đ]"
    # Capitals that touch whole digits or a hyphen are more often a code, as in `AMD64`.
    r"|(?:[A-Z]{3}|TL|KM|[BJK]D)(?!-|\d+(?![\d.,]))"
    r"|(?:[kKN]r|Dkr|Skr|R[sp]|RM|[zZ]ł|Kč|Ft|[fF]r|[lL]ei|kn|Ksh|Tk|[eE]uro?|S/"
    r"|руб|грн|лв|дин|[рР]|تومان|درهم|ريال|ریال|جنيه)\.?)"
)

_CODES = """
    AED AFN AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BIF BMD BND BOB BRL BSD BTN BWP BYN BZD CAD
    CDF CFA CHF CLP CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP
    GMD GNF GTQ GYD HKD HNL HRK HTG HUF IDR ILS INR IRR ISK JMD JPY KES KGS KHR KMF KPW KRW KYD KZT
    LAK LBP LEI LKR LRD LSL MAD MDL MGA MKD MMK MNT MOP MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR
    NTD NZD PAB PEN PGK PHP PKR PLN PYG QAR RMB RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLL SOS
    SRD SSP SYP SZL THB TJS TMT TRY TTD TWD TZS UAH UGX USD UYU UZS VND VUV WST XAF XCD XOF XPF YER
    ZAR ZMW
"""
# Their minor unit has three digits, so the currency does not settle `1.250`.
THOUSANDTHS = frozenset(
    {"BHD", "BD", "IQD", "JOD", "JD", "KWD", "KD", "LYD", "OMR", "RO", "TND", "DT"}
    | {"د.ك", "د.ب", "ر.ع", "د.ت", "د.أ"}
)
_POWERS = {  # the others are 6
    **dict.fromkeys(("k", "thousand"), 3),
    **dict.fromkeys("万萬만", 4),
    **dict.fromkeys(("lakh", "lakhs"), 5),
    **dict.fromkeys(("crore", "crores"), 7),
    **dict.fromkeys("億亿억", 8),
    **dict.fromkeys(("b", "bn", "billion", "mrd"), 9),
}
_SPELLINGS = str.maketrans("−’‘´`ʼ٫٬，．", "-'''''.,,.", "\u200e\u200f\u061c")
_LOWERED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
_RAISED_CENTS = r"(?<![\d.,])(\d++(?:([.,])\d{3})*+)([⁰¹²³⁴-⁹]{2})(?![⁰¹²³⁴-⁹])"
_GROUPED = r"\d*|(?!0)\d{1,3}(?:(?:_\d{3})+|(?:_\d\d)+_\d{3})"
_ONE_AMOUNT = (
    rf"(?P<sign>[-–+]?)(?:(?P<before>{CURRENCY}) ?)?(?P<minus>-?)"
    rf"(?P<digits>(?:{DIGITS}))(?:(?P<euro> ?€ ?)(?P<cents>\d\d)|"
    rf"(?:(?P<scale>{SCALE})|(?P<no_cents>[.,])[-–—])??"
    rf"(?: ?(?:(?P<after>{CURRENCY})|(?(before)(?!)|%)))?)"
)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


class NumberError(ValueError):
    """An amount cannot be read without guessing. The message names the key to set."""


def respell(text: str, decimal_separator: str | None = None) -> str:
    """Return the text with plain signs, marks and spaces, and with `1.299⁹⁹` as `1.299,99`."""

    def lowered(cents: re.Match[str]) -> str:
        separator = decimal_separator or ("," if cents[2] == "." else ".")
        return cents[1] + separator + cents[3].translate(_LOWERED)

    if text.isascii() and "`" not in text:
        return " ".join(text.split())
    text = " ".join(text.translate(_SPELLINGS).split())
    return _compiled(_RAISED_CENTS).sub(lowered, text)


def read_amount(
    text: str,
    decimal_separator: str | None = None,
    usual_separator: str | None = None,
    is_whole: bool = False,
) -> "Decimal | None":
    """Return the number if a respelled text is one amount and nothing else, or else None.

    `usual_separator` is the language's, and settles only an ambiguous spelling. Raises NumberError.
    """
    amount = _compiled(_ONE_AMOUNT).fullmatch(text) if len(text) <= LONGEST_AMOUNT else None
    if amount is None:
        return None
    digits, scale = amount["digits"], (amount["scale"] or "").strip()
    currency = _as_currency(amount["before"]) or _as_currency(amount["after"])
    if (scale == "m" and not currency) or (amount["cents"] and has_decimals(digits)):
        return None  # metres, or two prices
    if amount["cents"]:
        digits += ("." if "," in digits else ",") + amount["cents"]
    separator = decimal_separator or amount["no_cents"]
    number = read_digits(
        digits, separator or separator_in(digits, currency, usual_separator, is_whole)
    )
    number = number.scaleb(power_of(scale, currency)) if scale else number
    return -number if amount["minus"] or amount["sign"] in ("-", "–") else number


def _as_currency(name: str | None) -> str | None:
    """Three capitals that are no currency's code are a label, as in `12 PCS`."""
    is_label = name and len(name) == 3 and name.isalpha() and name.isupper() and name not in _CODES
    return None if is_label and name not in THOUSANDTHS else name and name.rstrip(".")


def has_decimals(digits: str) -> bool:
    """Return whether the digits end in one or two decimals, so that no cents can follow."""
    return bool(_compiled(r"[.,]\d\d?$").search(digits))


def separator_in(digits: str, currency: str | None, usual: str | None, is_whole: bool) -> str:
    """Return the decimal separator of this spelling, even if it has none. Raises NumberError."""
    position = max(digits.rfind("."), digits.rfind(","))
    if position < 0:
        return "."
    whole, mark, fraction = digits[:position], digits[position], digits[position + 1 :]
    other = "," if mark == "." else "."
    if mark in whole:
        return other
    if len(fraction) != 3 or not 0 < len(whole) <= 3 or not whole.isdigit() or int(whole) == 0:
        return mark
    if currency and currency not in THOUSANDTHS:
        return other
    if usual or is_whole:
        return usual or other
    raise NumberError(
        f"the '{mark}' may mark decimals or thousands; set `decimal_separator` or `language`"
    )


def read_digits(digits: str, separator: str) -> "Decimal":
    """Raises NumberError if the digits are not grouped as a number's are."""
    import decimal  # most commands start without it

    whole, _, fraction = digits.partition(separator)
    grouped = whole if whole.isdecimal() else _compiled(r"\D").sub("_", whole)
    if not (_compiled(_GROUPED).fullmatch(grouped) and (fraction or "0").isdecimal()):
        raise NumberError(
            f"{digits} is not a number with '{separator}' before its decimals; "
            "check `decimal_separator`, or fix it with a `stage`"
        )
    return decimal.Decimal(f"{grouped.replace('_', '')}.{fraction}")


def power_of(scale: str, currency: str | None) -> int:
    """Return the power of ten that `k` or `million` stands for. Raises NumberError."""
    if not scale or (scale == "m" and not currency):
        return 0
    if scale in ("K", "M", "B") and not currency:
        raise NumberError(f"'{scale}' may be a unit or a multiple; settle it with a `stage`")
    return _POWERS.get(scale.lower(), 6)
