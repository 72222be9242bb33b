"""The ISO 4217 codes that currency signs stand for."""

import re

from bylgja.model.records import Value

# Each line is one sign with the currencies that use it. The sign alone means the first of them.
_SIGNS = """
    $ USD CAD AUD NZD SGD HKD MXN ARS CLP COP TWD BRL, € EUR, £ GBP EGP, ¥ JPY CNY, ₹ INR PKR LKR,
    ₽ RUB, ₩ KRW, ₺ TRY, ₴ UAH, ₪ ILS, ฿ THB, ₫ VND, ₱ PHP, ₦ NGN, kr SEK NOK DKK ISK, zł PLN,
    Kč CZK, Ft HUF, lei RON, Fr CHF, лв BGN, Rp IDR, RM MYR, kn HRK, ZAR ZAR, AED AED, SAR SAR,
    б.р BYN, ₸ KZT, ₾ GEL, ₼ AZN, ֏ AMD, ৳ BDT, ₡ CRC, ₲ PYG, ₵ GHS, KSh KES, дин RSD, QAR QAR,
    KWD KWD, BHD BHD, OMR OMR, JOD JOD
"""
_SIGN_OF = {code: line.split()[0] for line in _SIGNS.split(",") for code in line.split()[1:]}
CODE_OF = {
    **{code: code for code in _SIGN_OF},
    **{sign: code for code, sign in reversed(_SIGN_OF.items())},
    **dict.fromkeys(("US$", "US $"), "USD"),
    **dict.fromkeys(("C$", "CA$", "C $"), "CAD"),
    **dict.fromkeys(("A$", "AU$", "AU $"), "AUD"),
    "NZ$": "NZD",
    "S$": "SGD",
    "HK$": "HKD",
    "MX$": "MXN",
    "NT$": "TWD",
    "R$": "BRL",
    "Euro": "EUR",
    "円": "JPY",
    "￥": "JPY",
    "元": "CNY",
    "Rs": "INR",
    "руб": "RUB",
    "원": "KRW",
    "TL": "TRY",
    "грн": "UAH",
    "Lei": "RON",
    "Kr": "SEK",
    "Kn": "HRK",
}
ANY_CURRENCY = "|".join(
    rf"(?<![^\W\d]){re.escape(name)}(?![^\W\d])" if name[0].isalpha() else re.escape(name)
    for name in sorted(CODE_OF, key=len, reverse=True)
)
_JUST_CURRENCY = re.compile(rf"(?:{ANY_CURRENCY})\.?")


def currency_named(value: Value) -> str | None:
    """Return the ISO code if the value is nothing but a currency's code or sign."""
    is_name = isinstance(value, str) and len(value) < 6 and _JUST_CURRENCY.fullmatch(value)
    return CODE_OF[str(value).rstrip(".")] if is_name else None


def is_other_currency(old: str, new: str, has_changed: bool) -> bool:
    """Return whether the currency changed. If the amount has not, `CAD` may just respell `$`."""
    return bool(old and new) and (old != new if has_changed else _SIGN_OF[old] != _SIGN_OF[new])
