"""Finds each source's suggested interval for `stats`, by the same rules that `health` uses.

Reading the schedules takes longer than everything else that `stats` does, so the result is cached
until one of the files that define them changes.
"""

from collections.abc import Sequence
from contextlib import suppress

from bylgja.config.workspace import Workspace
from bylgja.data.names import known_sources
from bylgja.health.advice import Advice, advice_for
from bylgja.health.history import Expectations, SourceSchedule, histories
from bylgja.schedule.idle import inputs_digest
from bylgja.store.store import Store
from bylgja.system import cache

# The fields that advice needs. The others, such as the next run's time, would go out of date.
_CACHED_FIELDS = ("name", "mode", "max_items", "interval_seconds")


def advice_by_source(
    workspace: Workspace, store: Store, sources: Sequence[str]
) -> dict[str, Advice | None]:
    found = histories(store, dict.fromkeys(sources, Expectations()), _plans(workspace, store))
    return {history.source: advice_for(history) for history in found}


def _plans(workspace: Workspace, store: Store) -> dict[str, list[SourceSchedule]]:
    file, digest = workspace.data_dir / "source-plans.json", inputs_digest(workspace)
    if (cached := cache.read(file, digest)) is not None:
        with suppress(TypeError, AttributeError):  # valid JSON of another shape
            return {
                source: [SourceSchedule(**keys) for keys in rows] for source, rows in cached.items()
            }
    from bylgja.config.schedule.loader import load_timetable
    from bylgja.health.expectations import plans_by_source

    schedules = load_timetable(workspace).schedules.values()
    plans = plans_by_source(workspace, store, schedules, known_sources(workspace, store))
    # A library schedule's sources depend on the URLs in the database, which the digest leaves out.
    if not any(schedule.enabled and schedule.is_library for schedule in schedules):
        stored = {
            source: [{name: getattr(plan, name) for name in _CACHED_FIELDS} for plan in rows]
            for source, rows in plans.items()
        }
        cache.write(file, stored, digest)
    return plans
