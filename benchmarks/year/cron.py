"""Reads an installed cron file, and says which lines Debian's cron would start in each minute."""

import shlex
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from croniter import croniter

_MINUTE = timedelta(minutes=1)
_LONGEST_SHIFT = timedelta(hours=3)  # Cron takes a larger jump for a correction, and starts afresh.


class Line:
    def __init__(self, text: str) -> None:
        *times, _user, command = text.split(maxsplit=6)
        self.words = shlex.split(command)
        self.schedule = None if self.words[-2] == "run" else self.words[-2]
        self.is_frequent = times[1].startswith("*")
        self.follows_the_clock = self.is_frequent or times[0].startswith("*")
        self._fields = croniter.expand(" ".join(times))[0]

    def matches(self, wall: datetime) -> bool:
        """bylgja's lines here never restrict both day fields, so all five must match."""
        values = (wall.minute, wall.hour, wall.day, wall.month, wall.isoweekday() % 7)
        return all(
            field == ["*"] or value in field
            for field, value in zip(self._fields, values, strict=True)
        )


class Cron:
    def __init__(self, text: str) -> None:
        self._lines = [Line(each) for each in text.splitlines() if each[:1] in set("*0123456789")]
        with Path("/etc/localtime").open("rb") as file:  # Cron knows no other zone.
            self._zone = ZoneInfo.from_file(file)
        self._reached: datetime | None = None

    def restart(self) -> None:
        self._reached = None

    def due(self, moment: datetime) -> list[Line]:
        """Call this for each minute. A fixed time runs once across a shift of the wall clock."""
        wall = moment.astimezone(self._zone).replace(tzinfo=None, second=0, microsecond=0)
        if self._reached is None or abs(wall - self._reached) > _LONGEST_SHIFT:
            self._reached = wall - _MINUTE
        passed = [wall - n * _MINUTE for n in range((wall - self._reached) // _MINUTE)]
        self._reached = max(self._reached, wall)
        return [
            line
            for line in self._lines
            if any(map(line.matches, [wall] if line.follows_the_clock else passed))
        ]
