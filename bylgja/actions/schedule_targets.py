"""What a schedule crawls, and where its orders go."""

from collections.abc import Sequence

from bylgja.config.catalog import heading, source_names
from bylgja.config.workspace import Workspace
from bylgja.model.runs import Order, Run
from bylgja.model.schedules import Schedule


def sources_of(workspace: Workspace, schedule: Schedule) -> list[str]:
    """The names of the sources that an occurrence would crawl now. There may be none."""
    if schedule.source:
        return [schedule.source]
    headings = (heading(workspace, name) for name in source_names(workspace))
    return [each.name for each in headings if each.enabled and each.vertical == schedule.vertical]


def start_orders(workspace: Workspace, orders: Sequence[Order]) -> list[Run]:
    """Carry out a schedule's orders, and return their runs once all have ended."""
    from bylgja.actions.crawl import crawl

    return crawl(workspace, orders)
