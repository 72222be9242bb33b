"""Works out which sources a schedule crawls."""

from bylgja.config.catalog import heading, headings
from bylgja.config.workspace import Workspace
from bylgja.model.library import LibraryPlan
from bylgja.model.runs import retired_in_words
from bylgja.model.schedules import Schedule
from bylgja.store.store import Store


def plan_of(workspace: Workspace, store: Store, schedule: Schedule) -> LibraryPlan:
    """Return what an occurrence would crawl now. If that is nothing, the warnings say why."""
    if schedule.sources:
        active = tuple(name for name in schedule.sources if not heading(workspace, name).is_retired)
        return LibraryPlan(active, notes=() if active else (retired_in_words(schedule.sources[0]),))
    if schedule.vertical:
        return vertical_plan(workspace, schedule.vertical)
    from bylgja.library.planning import plan

    return plan(workspace, store, schedule.tags, schedule.workflow)


def vertical_plan(workspace: Workspace, vertical: str) -> LibraryPlan:
    members = (each for each in headings(workspace) if each.vertical == vertical)
    if sources := tuple(each.name for each in members if each.enabled and not each.is_library_only):
        return LibraryPlan(sources)
    why = (
        f"The vertical {vertical!r} has no source, so this crawls nothing. "
        f'Put "vertical": "{vertical}" in an enabled config that has "sources".'
    )
    return LibraryPlan((), notes=(why,))
