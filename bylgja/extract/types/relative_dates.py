"""Reads the dates that depend on the time of reading: `3 days ago`, `yesterday` and `4 March`."""

import calendar
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache

from bylgja.config.source import Field
from bylgja.extract.errors import ConversionError
from bylgja.extract.types.dates import (
    CLOCK,
    MAX_CHARACTERS,
    is_month_marked,
    languages_to_try,
    parse_date,
    with_time,
)

_DAY = 86400
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": _DAY, "week": 7 * _DAY}
_MONTHS = {"month": 1, "year": 12, "decade": 120}
_AMOUNT = re.compile(rf"(?<![\d.,])(\d{{1,6}}(?:[.,]\d+)?) ?({'|'.join(_SECONDS | _MONTHS)})s?\b")
_OPEN_ENDED = re.compile(r"(?<=\d)\+|\b(?:over|more than)\b", re.I)  # as in "30+ days ago"
_PLAINER = {
    r"(?<=\d)w\b": " weeks",
    r"\ba few\b|\bseveral\b": "3",
    r"\bmoments? ago\b|\bjust posted\b": "now",
}
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])\d\d?([./-])\d\d?(?:\1(?!\d))?(?![\d:./-])")
_LEAP_YEAR = 2028


def estimate_date(
    text: str, field: Field, language: str | None, now: datetime
) -> tuple[datetime, int | None] | None:
    """Return the date and how many seconds it may be off by, or None if the text is no such date.

    The seconds are 0 if only the year was guessed, and None if the date is exact.
    """
    text = " ".join(text.split())
    if len(text) > MAX_CHARACTERS:
        return None
    # Loading a language is slow, so the unlikely ones are tried last.
    *likely, others = languages_to_try(language)
    if found := _relative(text, field, [code for group in likely for code in group], now):
        return found
    if moment := _without_year(text, field, language, now):
        return moment, 0
    return _relative(text, field, others, now, needs_direction=True)


def _relative(
    text: str, field: Field, languages: Sequence[str], now: datetime, needs_direction: bool = False
) -> tuple[datetime, int | None] | None:
    """In an unlikely language, a bare amount such as "3d" could mean anything."""
    words = _OPEN_ENDED.sub("", CLOCK.sub(" ", text))
    for pattern, plain in _PLAINER.items():
        words = re.sub(pattern, plain, words, flags=re.I)
    for code in () if is_month_marked(text) else languages:
        english = _translated(words, code)
        direction = re.search(r"\bago\b", english) or re.search(r"\bin \d", english)
        if _is_span(english) and (direction or not needs_direction):
            is_past = direction[0] == "ago" if direction else field.date_prefer == "past"
            with suppress(OverflowError, ValueError):
                return _after_span(text, english, is_past, now)
    return None


def _after_span(
    text: str, english: str, is_past: bool, now: datetime
) -> tuple[datetime, int | None]:
    moment, error = now, None
    for number, unit in _AMOUNT.findall(english):
        count = float(number.replace(",", "."))
        moment = _moved(moment, -count if is_past else count, unit)
        # Sites count a month as 30 days, or by the calendar.
        size = _SECONDS.get(unit) or round(_MONTHS[unit] * _DAY * (31 + count / 2))
        error = min(size, error or size)
    if CLOCK.search(text):
        return with_time(moment.date(), text), None
    return moment, 100 * 365 * _DAY if _OPEN_ENDED.search(text) else error


def _is_span(english: str) -> bool:
    rest, amounts = _AMOUNT.subn("", english)
    return bool(amounts) and not re.search(r"\d", rest)


@lru_cache(maxsize=1024)
def _translated(words: str, language: str) -> str:
    """Return the text in dateparser's English, in which `gestern` is `1 day ago`."""
    from dateparser.conf import settings
    from dateparser.languages.loader import default_loader

    return str(default_loader.get_locale(language).translate(words, settings=settings))


def _moved(moment: datetime, count: float, unit: str) -> datetime:
    if unit in _SECONDS:
        return moment + timedelta(seconds=count * _SECONDS[unit])
    year, month = divmod(12 * moment.year + moment.month - 1 + round(count * _MONTHS[unit]), 12)
    day = min(moment.day, calendar.monthrange(year, month + 1)[1])
    return moment.replace(year=year, month=month + 1, day=day)


def _without_year(text: str, field: Field, language: str | None, now: datetime) -> datetime | None:
    """Return the nearest such day on the preferred side of today, which counts for both sides."""
    if (sample := _in_year(text, _LEAP_YEAR, field, language)) is None:
        return None
    step = -1 if field.date_prefer == "past" else 1
    # Where the site is, it may be a day earlier or later.
    edge = now.date() - timedelta(days=step)
    for year in range(edge.year, edge.year + 9 * step, step):
        with suppress(ValueError):  # 29 February
            if (sample.date().replace(year=year) - edge).days * step >= 0:
                return _in_year(text, year, field, language)
    return None


def _in_year(text: str, year: int, field: Field, language: str | None) -> datetime | None:
    date_format = field.date_format and f"{field.date_format} %Y"
    if date_format:
        whole = f"{text} {year}"
    elif re.search(r"\d{4}", CLOCK.sub("", text)):
        return None
    elif marked := re.search(r"\d\d? ?([月월])", text):
        named = f"{year}年" if marked[1] == "月" else f"{year}년 "
        whole = text[: marked.start()] + named + text[marked.start() :]
    elif numeric := _DAY_AND_MONTH.search(CLOCK.sub(lambda clock: " " * len(clock[0]), text)):
        if re.search(r"\d [^\W\d]{3}", text[numeric.end() - 1 :]) and numeric[1] == "-":
            return None  # "3-5 March" is a span of days.
        mark = "" if numeric[0].endswith(numeric[1]) else numeric[1]
        whole = f"{text[: numeric.end()]}{mark}{year}{text[numeric.end() :]}"
    else:
        clock = CLOCK.search(text)
        whole = f"{CLOCK.sub(' ', text)} {year} {clock[0] if clock else ''}"
    with suppress(ConversionError, re.error):
        return parse_date(whole, date_format, field.date_order, language)
    return None
