"""The schedules, and a count of their occurrences that uses none of bylgja's code."""

import json
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

_EVERY_DAY, _WEEKDAYS, _SUNDAY = range(7), range(1, 7), range(1)
_BERLIN, _NEW_YORK = ZoneInfo("Europe/Berlin"), ZoneInfo("America/New_York")
# After the clock is set back by more than this, a schedule starts afresh.
_LONGEST_WAIT = timedelta(days=2)
_MARGIN_DAYS = 60  # for a clock that is wrong


class Schedule(NamedTuple):
    group: str  # a vertical, or the library's tag
    at: time
    days: range
    zone: ZoneInfo
    is_incremental: bool = False

    def moment_on(self, day: date) -> datetime:
        """A time that the day lacks is due when the gap ends, and one that it repeats at first."""
        wall = datetime.combine(day, self.at, self.zone)
        while wall.astimezone(UTC).astimezone(self.zone).time() != wall.time():
            wall += timedelta(minutes=1)
        return wall.astimezone(UTC)


SCHEDULES = {
    "night": Schedule("night", time(2, 30), _EVERY_DAY, _BERLIN),  # inside the clock change
    "morning": Schedule("morning", time(7), _WEEKDAYS, _BERLIN, is_incremental=True),
    "morning-full": Schedule("morning", time(7), _SUNDAY, _BERLIN),
    "abroad": Schedule("abroad", time(9, 20), _WEEKDAYS, _NEW_YORK, is_incremental=True),
    "abroad-full": Schedule("abroad", time(9, 20), _SUNDAY, _NEW_YORK),
    "library": Schedule("library", time(20), _EVERY_DAY, ZoneInfo("UTC")),
}


def schedule_file(groups: Collection[str]) -> str:
    lines = ["schedules:"]
    for name, each in SCHEDULES.items():
        keys = {"tags": [each.group]} if each.group == "library" else {"vertical": each.group}
        cron = f"{each.at.minute} {each.at.hour} * * {','.join(map(str, each.days))}"
        keys |= {"cron": cron, "timezone": each.zone.key, "incremental": each.is_incremental}
        lines += [f"  {name}: {json.dumps(keys)}"] * (each.group in groups)
    return "\n".join([*lines, ""])


class Occurrences:
    """Counts the runs that each source should have had, and those that it had."""

    def __init__(self, groups: Mapping[str, str], start: datetime, days: int) -> None:
        self._groups = groups  # of each source
        dates = [start.date() + timedelta(n) for n in range(-_MARGIN_DAYS, days + _MARGIN_DAYS)]
        self._times = {
            name: [each.moment_on(day) for day in dates if day.isoweekday() % 7 in each.days]
            for name, each in SCHEDULES.items()
        }
        self._reached = {name: self._latest(name, start) for name in SCHEDULES}
        self.expected: Counter[tuple[str, str, datetime]] = Counter()
        self.seen: Counter[tuple[str, str, datetime]] = Counter()

    def note_minute(self, now: datetime) -> list[str]:
        """Call this for each minute in which the machine is up. Return the schedules that fall due.

        Of the occurrences that were missed, only the newest is expected.
        """
        due = []
        for name, reached in self._reached.items():
            latest = self._latest(name, now)
            if latest > reached:
                due.append(name)
                sources = (s for s, group in self._groups.items() if group == SCHEDULES[name].group)
                self.expected.update((name, source, latest) for source in sources)
            if latest > reached or reached - now > _LONGEST_WAIT:
                self._reached[name] = latest
        return due

    def note_run(self, schedule: str, source: str, started_at: datetime) -> None:
        self.seen[schedule, source, self._latest(schedule, started_at)] += 1

    def _latest(self, name: str, now: datetime) -> datetime:
        return self._times[name][bisect_right(self._times[name], now) - 1]
