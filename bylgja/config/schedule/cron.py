"""Reads cron expressions strictly: what Debian's cron rejects or misreads is refused."""

import re
from dataclasses import dataclass

from bylgja.model.schedules import Cron
from bylgja.model.text import shorten

WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAYS_IN_MONTH = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_PART = re.compile(
    r"(?:\*|(?P<first>[0-9]{1,4}|[a-z]+)(?:-(?P<last>[0-9]{1,4}|[a-z]+))?)"
    r"(?:/(?P<step>[0-9]{1,4}))?"
)


@dataclass(frozen=True, slots=True)
class _Field:
    name: str
    lowest: int
    highest: int
    longest_step: int
    words: tuple[str, ...] = ()


_FIELDS = (
    _Field("minute", 0, 59, 59),
    _Field("hour", 0, 23, 24),
    _Field("day of the month", 1, 31, 31),
    _Field("month", 1, 12, 12, _MONTHS),
    _Field("day of the week", 0, 7, 7, WEEKDAYS),
)


def parse_cron(expression: str) -> Cron:
    """Raises ValueError with the reason and the fix."""
    try:
        return _parse(_MACROS.get(expression.strip(), expression).split())
    except ValueError as error:
        raise ValueError(f"in {shorten(expression, 80)!r}, {error}") from None


def _parse(texts: list[str]) -> Cron:
    if texts and texts[0].startswith("@"):
        raise ValueError(f"the name is unknown. Use `every`, or one of {', '.join(_MACROS)}.")
    if len(texts) != len(_FIELDS):
        raise ValueError(
            "five fields are needed: minute, hour, day of the month, month and day of the week. "
            'Write them in quotes, as in "30 9 * * 1-5", or use `frequency` or `every`.'
        )
    minutes, hours, days, months, weekdays = (
        sorted({value for part in text.split(",") for value in _values(part, field)})
        for text, field in zip(texts, _FIELDS, strict=True)
    )
    starred = [text.startswith("*") for text in texts]
    either_day = not (starred[2] or starred[4])
    if not either_day and days[0] > max(_DAYS_IN_MONTH[month - 1] for month in months):
        raise ValueError(f"no chosen month has a day {days[0]}. Choose an earlier day.")
    return Cron(
        text=" ".join(texts),
        minutes=tuple(minutes),
        hours=tuple(hours),
        days=tuple(days),
        months=tuple(months),
        weekdays=tuple(sorted({day % 7 for day in weekdays})),
        either_day=either_day,
        is_wildcard=starred[0] or starred[1],
    )


def _values(part: str, field: _Field) -> range:
    match = _PART.fullmatch(part.lower())
    if not match:
        raise ValueError(
            f"cron cannot read the {field.name} {shorten(part, 20)!r}. Write *, a number, a range "
            "(1-5), a step (*/2) or a list (1,3)."
        )
    first, last, step = field.lowest, field.highest, int(match["step"] or 1)
    if match["first"]:
        first = _number(match["first"], field)
        last = _number(match["last"] or match["first"], field)
        if match["step"] and not match["last"]:
            raise ValueError(f"a step needs a range. Write {first}-{field.highest}/{step}.")
    if last < first:
        fix = f"{first}-{field.highest}"
        if not (field.words is WEEKDAYS and last == 0):
            fix += f",{field.lowest}-{last}"
        raise ValueError(f"cron would skip the backward range {part}. Write {fix}.")
    if not 1 <= step <= field.longest_step:
        raise ValueError(
            f"the step of the {field.name} must be from 1 to {field.longest_step}. "
            "For a longer interval use `every`, as in `every: 90m`."
        )
    return range(first, last + 1, step)


def _number(word: str, field: _Field) -> int:
    if word in field.words:
        return field.lowest + field.words.index(word)
    if word.isdecimal() and field.lowest <= int(word) <= field.highest:
        return int(word)
    names = f", or {field.words[0]} to {field.words[-1]}" if field.words else ""
    raise ValueError(
        f"the {field.name} cannot be {shorten(word, 20)!r}. "
        f"Write {field.lowest} to {field.highest}{names}."
    )
