"""The form of a value: whether it is an amount, and in which currency and unit."""

import re
from functools import lru_cache
from typing import NamedTuple, cast

from bylgja.extract.errors import ConversionError
from bylgja.extract.types.currencies import ANY_CURRENCY, CODE_OF
from bylgja.extract.types.numbers import parse_number
from bylgja.extract.wordset import word_set
from bylgja.model.records import Value

_LONGEST_AMOUNT = 40
_LARGEST_AMOUNT = 1e40  # JSON can hold numbers that no float can.

# Each group lists the spellings of one unit.
_MEASURES = """
    mg, g gr gram gramm, kg kilo kilogram, t tonne ton, lb pound, oz ounce, mm, cm, m meter metre,
    km, in inch inches ″, ft foot feet, yd yard, mi mile, ml, cl, l liter litre, gal gallon,
    m² m2 sqm, ft² sqft, ha, acre, kb, mb, gb, tb, w watt, kw, wh, kwh, mah, hp, °c, °f, mph, kmh,
    ¢ ct cent, p pence, % percent, point pt
"""
_PERIODS = """
    hour hr h std stunde heure hora, day d tag jour día dia, night nacht nuit noche,
    week wk weekly woche semaine semana, month mo mth m monthly pcm mtl monat mois mes mês mese,
    year yr y annum annually yearly jahr an año ano anno
"""
_PER = r"(?:/|\b(?:per|a|pro|par|por|al)\s)\s?"
_INSTALMENTS = re.compile(
    r"#\s?(?:[x×]|[^#]{0,16}(?:payments|instal+ments|raten|cuotas|parcelas|fois))[^#]{0,16}$", re.I
)
_NUMBER = r"\d+(?:[.,'’]\d+|\s\d{3}(?!\d))*[⁰¹²³⁴-⁹]*"
_DIGIT = re.compile(r"\d")
_ANY_NUMBER = re.compile(_NUMBER)
_SIGN_BEFORE = re.compile(rf"({ANY_CURRENCY})\.?\s?-?$")
_SIGN_AFTER = re.compile(rf"(?:[kKM]|[.,][-–]+)?\s?({ANY_CURRENCY})\.?")
_WORD_AFTER = re.compile(rf"\s?({_PER})?(?:#\s?)?([^\W\d]+[²2]?|[%¢″]|°[cf])(\s\w)?", re.I)
_AVAILABILITY = re.compile(
    r"\w stock|stock:? \d|instock|ofstock|sold ?out|available|discontinued|"
    r"pre-?order|back-?order|coming soon|notify me|expired|"
    r"\b(?:closed|filled|ended|sold|booked|reserved)\b|verfügbar\b|lieferbar|ausverkauft|vergriffen|"
    r"lager|épuisé|rupture|disponible|disponibile|disponível|"
    r"agotado|esgotado|esaurito|voorraad|uitverkocht|dostępn|"
    r"налич|售罄|缺货|在庫|品切|품절",
    re.I,
)
_SOLD_OUT = re.compile(
    r"sold ?out|out ?of ?stock|unavailable|not available|no longer|discontinued|ausverkauft|"
    r"nicht (?:verfügbar|lieferbar)|épuisé|rupture|agotado|esgotado|esaurito|uitverkocht",
    re.I,
)
_ENDED = re.compile(r"(?:\w+:? )?(?:closed|filled|ended|expired|sold)", re.I)
_PER_WORDS = word_set("hourly weekly monthly yearly annually pcm mtl each ea unit piece stück")
_MONEY_NAME = re.compile(
    r"price|preis|prix|salary|(?<![a-z])(?:cost|amount|wage|fee|fare|rent|total|msrp|rrp)s?(?![a-z])"
)
_COUNT_NAME = re.compile(r"(?<![a-z])(?:count|reviews|ratings|votes|views|items|sold|pages)\b")
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|_")


def _by_spelling(table: str) -> dict[str, str]:
    return {name: group.split()[0] for group in table.split(",") for name in group.split()}


_MEASURE_OF, _PERIOD_OF = _by_spelling(_MEASURES), _by_spelling(_PERIODS)


class Unit(NamedTuple):
    """What the text around a number says that it counts. A part that is not stated is empty."""

    currency: str = ""  # an ISO 4217 code
    measure: str = ""  # such as `kg`
    per: str = ""  # such as `month`, `kg` in a price by weight, or `instalment`

    def __str__(self) -> str:
        return " ".join(self).rstrip()

    @classmethod
    def parse(cls, text: str) -> "Unit":
        return cls(*text.split(" "))


def is_amount(value: Value) -> bool:
    """Return whether the value is a number, or a text of one number that is bare or has a unit."""
    if not isinstance(value, str):
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        return is_number and abs(cast(float, value)) < _LARGEST_AMOUNT
    if len(value) > _LONGEST_AMOUNT or not _DIGIT.search(value):
        return False
    masked, count = _ANY_NUMBER.subn("#", value)
    return count == 1 and (masked.strip() == "#" or any(_unit_in(masked)))


def amount_of(value: Value) -> float | None:
    if not is_amount(value):
        return None
    return value if isinstance(value, int | float) else number_in(str(value))


@lru_cache(maxsize=1024)
def number_in(text: str) -> float | None:
    """Return the text's first amount, as a field of the type `number` would read it."""
    try:
        return float(parse_number(text, language="en"))
    except ConversionError:
        return None


def unit_in(text: str) -> Unit:
    """Return the unit of the text's first price or, if it has none, of its first number."""
    return _unit_in(_ANY_NUMBER.sub("#", text[:200]))


@lru_cache(maxsize=1024)
def _unit_in(masked: str) -> Unit:
    units = [_unit_at(masked, mark.start()) for mark in re.finditer("#", masked)]
    return next((unit for unit in units if unit.currency), units[0] if units else Unit())


def _unit_at(masked: str, position: int) -> Unit:
    before, after = masked[:position], masked[position + 1 :]
    prefix, suffix = _SIGN_BEFORE.search(before), _SIGN_AFTER.match(after)
    sign = prefix or suffix
    currency = CODE_OF[sign[1]] if sign else ""
    if currency and (_INSTALMENTS.search(before) or re.match(r"\s?[x×]\s?#", after)):
        return Unit(currency, per="instalment")
    word = _WORD_AFTER.match(after, suffix.end() if suffix else 0)
    if word is None:
        return Unit(currency)
    name = word[2].lower()
    if "#" in word[0] and not word[1]:
        return Unit(currency)
    if word[1] or name in _PER_WORDS:
        # "A" and "/" have other uses, so only after "per" can any word be a unit.
        other = name if name in _PER_WORDS or (word[1] or "").lower().startswith("per") else ""
        return Unit(currency, per=_PERIOD_OF.get(name) or _MEASURE_OF.get(name, other))
    if currency or (name == "in" and word[3]):  # as in "5 in stock"
        return Unit(currency)
    return Unit(measure=_MEASURE_OF.get(name) or _MEASURE_OF.get(name.removesuffix("s"), ""))


@lru_cache(maxsize=256)
def is_money_name(name: str) -> bool:
    """Return whether a field's name speaks of money. `square_feet` and `total_reviews` do not."""
    words = _WORD_BREAK.sub(" ", name).lower()
    return bool(_MONEY_NAME.search(words)) and not _COUNT_NAME.search(words)


def is_availability(value: Value) -> bool:
    """Return whether the value is a short text that says if an item can be had."""
    return isinstance(value, str) and len(value) < 80 and bool(_AVAILABILITY.search(value))


def is_sold_out(value: Value) -> bool:
    return isinstance(value, str) and bool(_SOLD_OUT.search(value))


def is_off_offer(value: Value) -> bool:
    """Return whether the value is an availability such as "Sold out", or a job's "Closed"."""
    return is_availability(value) and (is_sold_out(value) or bool(_ENDED.fullmatch(str(value))))


@lru_cache(maxsize=16)
def spelling_of(amount: float) -> re.Pattern[str]:
    """Return a pattern that finds this amount in a text, whatever its separators."""
    whole, _, fraction = f"{abs(amount):.6f}".rstrip("0").partition(".")
    groups = r"[.,'’\s]?".join(whole)
    decimals = rf"[.,€]?\s?{fraction}0*" if fraction else r"(?:[.,]\s?00?)?"
    return re.compile(rf"(?<!\d)(?<!\d[.,]){groups}{decimals}(?!\d|[.,]\d)")
