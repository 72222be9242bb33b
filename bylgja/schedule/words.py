"""Describes a schedule in words, for people."""

from bylgja.model.schedules import Cron, Schedule
from bylgja.model.text import count_of

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


def when_in_words(schedule: Schedule) -> str:
    """Return text such as `At 03:00, every day (Europe/Berlin)` or `Every 5 seconds`."""
    if isinstance(schedule.timing, Cron):
        return f"{_cron_in_words(schedule.timing)} ({schedule.timezone})"
    for unit, seconds in _UNITS:
        if schedule.timing % seconds == 0:
            return f"Every {count_of(int(schedule.timing // seconds), unit).removeprefix('1 ')}"
    return "Every second" if schedule.timing == 1 else f"Every {schedule.timing:.10g} seconds"


def what_in_words(schedule: Schedule) -> str:
    target = schedule.target_in_words
    return f"{target}, incremental" if schedule.incremental else target


def _cron_in_words(cron: Cron) -> str:
    from cron_descriptor import FormatError, Options, get_description

    options = Options()
    options.locale_code = "en_US"
    options.use_24hour_time_format = True
    try:
        words = get_description(cron.text, options)
    except FormatError:
        return f"At {cron.text}"
    is_daily = cron.text.endswith(" * * *") and not cron.is_wildcard
    return f"{words}, every day" if is_daily else words
