"""Finds the date in a text. It must state its day, month and year without ambiguity."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from bylgja.extract.errors import ConversionError, RuleError
from bylgja.extract.former import is_reading_formerly
from bylgja.extract.types.languages import date_language_of, date_order_of

if TYPE_CHECKING:
    from dateparser.date import DateDataParser

MAX_CHARACTERS = 200
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ].*)?|(?:19|20)\d{6}(?:T.*)?")
_EPOCH = re.compile(r"(\d{9,10}(?:\.\d+)?)|\d{12,13}")
_MAIL = re.compile(
    r"(?:\w{3}, )?\d\d? [A-Za-z]{3} \d{4} \d\d:\d\d(?::\d\d)? (?:[-+]\d{4}|GMT|UTC?|Z|[ECMP][SD]T)"
)
# RFC 822 and RFC 850 allow a year of two digits. A weekday, or a time with a zone, shows that the
# text is in one of these formats, where the day comes first.
_SHORT_YEAR = re.compile(
    r"""(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ ?)?
        (?P<day>\d\d?)[ -](?P<month>[a-z]{3,9})[ -](?P<year>\d\d)
        (?P<time>,?\ \d\d?:\d\d(?::\d\d)?(?P<zone>\ ?(?:[a-z]{1,5}|[a-z]{0,3}[-+][\d:]{1,5}))?)?""",
    re.I | re.X,
)
_NUMERIC = re.compile(
    r"(?<![\d:])(\d{4}|\d\d?) ?([./-]) ?(\d\d?) ?\2 ?(\d{4}|\d\d?)(?![\d:])\.?",
)
CLOCK = re.compile(
    r"""\d\d?(?:[:h]\d\d(?::\d\d(?:\.\d+)?)?|\.\d\d(?=\ ?(?:[ap]\.?m|uhr))|(?=\ ?[ap]\.?m\b))
        (?:\ ?[ap]\.?m\b\.?)?
        (?: (?:\ ?(?:GMT|UTC)[-+]|\ ?\+|(?<=:\d\d:\d\d)-|(?<=\.\d{3})-|(?<=\.\d{6})-|\ -)
            \d\d?(?::?\d\d)?(?![\d:])  # but 10:00-12:00 is a span of time
          | \ ?(?-i:Z|[A-Z]{1,4}T|UTC|MSK)\b )?
      | \d\d?[時时](?:\d\d?分)?""",
    re.I | re.X,
)
# dateparser gives these one offset all year, and takes India's and Ireland's IST for Israel's.
_UNFIXED_ZONES = {
    "ET": "America/New_York",
    "CT": "America/Chicago",
    "MT": "America/Denver",
    "PT": "America/Los_Angeles",
    "IST": None,
}
# Tried when a page's own language fails. No month name means different months among these.
_COMMON_LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl", "sv", "da", "ru", "ja", "zh", "ko")
_NOT_A_DATE = (
    "it is not one date with a day, a month and a year; set `date_format` or `language`, "
    "or `date_prefer` if it is relative or has no year"
)


def parse_date(
    text: str,
    date_format: str | None = None,
    date_order: str | None = None,
    language: str | None = None,
) -> datetime:
    """Return the date, at midnight or naive if it has no time or zone. Raises ConversionError."""
    text = " ".join(text.split())
    if len(text) > MAX_CHARACTERS:
        raise ConversionError("it is too long for a date; narrow it with `selector` or `pattern`")
    if date_format:
        return _by_format(text, date_format, language)
    short = None if is_reading_formerly() else _SHORT_YEAR.fullmatch(text)
    if short and (short["weekday"] or short["zone"]):
        year = _full_year(short["year"])
        text = f"{short['day']} {short['month']} {year}{short['time'] or ''}"
    if moment := _by_standard(text):
        return moment
    if numeric := _NUMERIC.search(text):
        rest = f"{text[: numeric.start()]} {text[numeric.end() :]}"
        if _NUMERIC.search(rest):
            raise ConversionError("it holds several dates; pick one with `pattern`")
        return with_time(_by_order(numeric, date_order, language), rest)
    return _by_words(text, language)


def check_date_format(date_format: str, needs_year: bool = True) -> None:
    """Raises RuleError unless the format can read a date that it wrote, year included."""
    sample = datetime(2027, 11, 23, 10, 30, tzinfo=UTC)
    try:
        read = _strptime(sample.strftime(date_format), date_format)
    except (ValueError, re.error) as error:
        raise RuleError(f"{date_format!r} is not a date format ({error}).") from None
    if read.year != sample.year and (needs_year or read.day != sample.day):
        raise RuleError(f"{date_format!r} reads no year. Write strptime codes, like %d/%m/%Y.")


def _strptime(text: str, date_format: str) -> datetime:
    return datetime.strptime(text, date_format)  # noqa: DTZ007 - a zone is never assumed


def _by_format(text: str, date_format: str, language: str | None) -> datetime:
    with suppress(ValueError):
        return _strptime(text, date_format)
    moment = _by_standard(text) if _ISO.fullmatch(text) else None
    if moment is None and re.search("%[aAbB]", date_format):
        moment = _ask_dateparser(text, languages_to_try(language)[0], date_format)
    if moment is None:
        raise ConversionError(f"it does not fit {date_format!r}; check `date_format`")
    return moment


def _by_standard(text: str) -> datetime | None:
    with suppress(ValueError):
        if _ISO.fullmatch(text):
            return datetime.fromisoformat(text)
        if epoch := _EPOCH.fullmatch(text):
            return datetime.fromtimestamp(float(text) / (1 if epoch[1] else 1000), UTC)
        if _MAIL.fullmatch(text):
            moment = parsedate_to_datetime(text)
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)  # `-0000`
    return None


def _by_order(numeric: re.Match[str], date_order: str | None, language: str | None) -> date:
    parts = numeric[1], numeric[3], numeric[4]
    if len(parts[0]) == 4:
        orders: tuple[str, ...] = ("YDM",) if date_order == "YDM" else ("YMD",)
    else:
        orders = (date_order,) if date_order else ("DMY", "MDY", "YMD")
    readings = {order: day for order in orders if (day := _in_order(parts, order))}
    if not readings:
        raise ConversionError("there is no such day; check `date_order`")
    if len(set(readings.values())) == 1:
        return next(iter(readings.values()))
    if day := readings.get(date_order_of(language) or ""):
        return day
    raise ConversionError("its day and month could be either; set `date_order` or `language`")


def _in_order(parts: tuple[str, str, str], order: str) -> date | None:
    named = dict(zip(order, parts, strict=True))
    year = _full_year(named["Y"]) if len(named["Y"]) == 2 else int(named["Y"])
    with suppress(ValueError):
        return date(year, int(named["M"]), int(named["D"])) if year >= 1000 else None
    return None


def _full_year(two_digits: str) -> int:
    year = int(two_digits)
    return year + (2000 if year < 69 else 1900)  # as POSIX reads %y


def with_time(day: date, rest: str) -> datetime:
    """Return the day at the time that the text gives, if any. Raises ConversionError."""
    clock = CLOCK.search(rest)
    if clock is None:
        return datetime.fromisoformat(day.isoformat())
    with suppress(ValueError):
        return datetime.fromisoformat(f"{day}T{clock[0]}")
    moment = _ask_dateparser(f"{day} {_plain_clock(clock[0])}", ("en",))
    if moment is None or moment.date() != day:
        raise ConversionError("its time cannot be read; set `date_format`")
    if (name := moment.tzname()) in _UNFIXED_ZONES:
        zone = _UNFIXED_ZONES[name]
        return moment.replace(tzinfo=ZoneInfo(zone) if zone else None)
    return moment


def _plain_clock(clock: str) -> str:
    """Rewrite `10h30`, `10.30` and `10時30分` as `10:30`."""
    return re.sub(r"^(\d\d?)[h.時时](\d\d?)?分?", lambda m: f"{m[1]}:{m[2] or '00'}", clock)


def _by_words(text: str, language: str | None) -> datetime:
    words = " ".join(CLOCK.sub(" ", text).split())
    numbers = sorted(int(number) for number in re.findall(r"\d+", words))
    if len(numbers) in (2, 3) and numbers[-1] >= 1000:
        for languages in languages_to_try(language):
            moment = _ask_dateparser(words, languages)
            # dateparser fills gaps and skips what it cannot place: each number must be a part.
            if moment and numbers in (
                sorted((moment.day, moment.year)),
                sorted((moment.day, moment.month, moment.year)) if is_month_marked(words) else None,
            ):
                return with_time(moment.date(), text)
    raise ConversionError(_NOT_A_DATE)


def is_month_marked(words: str) -> bool:
    """Return whether a word says which number is the month, as in `2027年3月4日`."""
    return bool(re.search(r"\d ?[月월]|tháng \d", words, re.I))


def languages_to_try(language: str | None) -> list[tuple[str, ...]]:
    """List the languages to try in turn. Loading one is slow, so the likely ones go first."""
    own = date_language_of(language)
    return list(dict.fromkeys([(own or "en",), ("en",), _COMMON_LANGUAGES]))


def _ask_dateparser(
    text: str, languages: tuple[str, ...], date_format: str | None = None
) -> datetime | None:
    parser = _parser(languages, "custom-formats" if date_format else "absolute-time")
    try:
        found = parser.get_date_data(text, [date_format] if date_format else None)
    except (ValueError, OverflowError, LookupError):
        return None
    return found.date_obj


@lru_cache(maxsize=32)
def _parser(languages: tuple[str, ...], method: str) -> "DateDataParser":
    from dateparser.date import DateDataParser

    settings = {
        "PARSERS": [method],
        "STRICT_PARSING": method == "absolute-time",
        "IGNORE_SURROUNDING_TEXT": True,
        "PREFER_DAY_OF_MONTH": "first",
        "PREFER_MONTH_OF_YEAR": "first",
    }
    return DateDataParser(list(languages), use_given_order=True, settings=settings)
