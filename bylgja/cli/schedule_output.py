"""How schedules are shown to people."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from bylgja.cli.output import show_table
from bylgja.config.schedule.times import zone
from bylgja.model.schedules import Cron, Schedule
from bylgja.schedule.status import Standing
from bylgja.schedule.words import what_in_words, when_in_words


def show_standings(found: Sequence[Standing]) -> None:
    """Print a row for each schedule, and another for each of its further runs."""
    headers = ("name", "next run", "last run", "when", "what")
    show_table(headers, (row for standing in found for row in _rows(standing)))


def local_time(schedule: Schedule, moment: datetime) -> str:
    """Format the time in the schedule's own time zone."""
    clock = "%H:%M" if isinstance(schedule.timing, Cron) else "%H:%M:%S"
    return moment.astimezone(zone(schedule.timezone)).strftime(f"%a %Y-%m-%d {clock} %Z")


def _rows(standing: Standing) -> Iterator[tuple[str | None, ...]]:
    schedule, run = standing.schedule, standing.last_run
    first, *later = [local_time(schedule, each) for each in standing.next_runs] or ["disabled"]
    last = f"{local_time(schedule, run.started_at)}, {run.status}" if run else None
    yield schedule.name, first, last, when_in_words(schedule), what_in_words(schedule)
    for time in later:
        yield "", time, "", "", ""
