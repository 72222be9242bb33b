"""Finds the errors and warnings in the schedules, for `validate` and `install-cron`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from bylgja.config.schedule.loader import Timetable, add_block, add_yaml, load_timetable
from bylgja.config.source.loader import bases_folder
from bylgja.config.workspace import Workspace
from bylgja.model.errors import Problem, StorageError
from bylgja.model.schedules import Cron, Schedule
from bylgja.schedule.events import ping_address
from bylgja.schedule.targets import plan_of, vertical_plan
from bylgja.store.store import open_store


def schedule_problems(workspace: Workspace, files: Sequence[Path] = ()) -> list[Problem]:
    """Return the problems in `files` (YAML or configs), or by default in the whole workspace.

    A config that is not JSON at all is reported by the config check instead.
    """
    if not files:
        return timetable_problems(workspace, load_timetable(workspace))
    problems = []
    for file in files:
        timetable = Timetable()
        if file.suffix.lower() in (".yaml", ".yml"):
            add_yaml(timetable, workspace, file)
        else:
            add_block(timetable, file, bases_folder(workspace, file))
        problems += timetable_problems(workspace, timetable)
    return problems


def timetable_problems(workspace: Workspace, timetable: Timetable) -> list[Problem]:
    return timetable.problems + [
        Problem(schedule.file, schedule.name, message, is_warning=True)
        for schedule in timetable.schedules.values()
        for message in _warnings(workspace, schedule)
    ]


def _warnings(workspace: Workspace, schedule: Schedule) -> Iterator[str]:
    if schedule.is_library:
        # The files can be checked without the database, whose faults other commands report.
        with suppress(StorageError), open_store(workspace, create=False) as store:
            yield from plan_of(workspace, store, schedule).warnings
    elif schedule.vertical:
        yield from vertical_plan(workspace, schedule.vertical).warnings
    cron = schedule.timing
    if schedule.frequency == "monthly" and isinstance(cron, Cron) and cron.days[0] > 28:
        yield f"a month with no day {cron.days[0]} gets no run. Choose 28 or less for every month."
    if schedule.ping_url:
        try:
            ping_address(schedule.ping_url, workspace.variables)
        except ValueError as error:
            yield f"ping_url: {error}"
