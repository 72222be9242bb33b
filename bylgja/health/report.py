"""Says how each source is doing, and how the machine is."""

from collections.abc import Sequence

from bylgja.config.catalog import source_names, unknown_source
from bylgja.config.schedule.loader import Timetable, load_timetable
from bylgja.config.workspace import Workspace
from bylgja.crawl.crashes import settle_crashes
from bylgja.health.configs import expectations
from bylgja.health.diagnosis import health_of
from bylgja.health.runs import histories
from bylgja.health.schedules import plans_by_source
from bylgja.model import clock
from bylgja.model.causes import step_for
from bylgja.model.errors import StorageError
from bylgja.model.health import STATES, Check, Health
from bylgja.store.store import open_store


def health(
    workspace: Workspace, sources: Sequence[str] = (), timetable: Timetable | None = None
) -> list[Health]:
    """Of every source with a config, or of those named; the worst first.

    Raises NotFoundError for an unknown name. If the database cannot be read, all are failing.
    """
    names = _chosen(workspace, sources)
    timetable = timetable or load_timetable(workspace)
    try:
        with open_store(workspace, create=False) as store:
            settle_crashes(workspace, store)
            plans = plans_by_source(workspace, store, timetable.schedules.values(), names)
            found = histories(store, expectations(workspace, timetable, names), plans)
    except StorageError as error:
        return [
            Health(name, "failing", "storage", str(error), step_for("storage", name), None, None)
            for name in names
        ]
    now = clock.now()
    rows = (health_of(history, now) for history in found)
    return sorted(rows, key=lambda row: (STATES.index(row.state), row.source))


def system_health(
    workspace: Workspace, timetable: Timetable | None = None, *, is_thorough: bool = False
) -> list[Check]:
    """The checks of the machine, the worst first. `is_thorough` reads the whole database."""
    from bylgja.health.system import system_checks

    checks = system_checks(workspace, timetable or load_timetable(workspace), is_thorough)
    return sorted(checks, key=lambda each: STATES.index(each.state))


def _chosen(workspace: Workspace, sources: Sequence[str]) -> list[str]:
    known = source_names(workspace)
    for name in sources:
        if name not in (*known, "all"):
            raise unknown_source(workspace, name)
    return known if not sources or "all" in sources else list(dict.fromkeys(sources))
