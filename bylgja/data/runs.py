"""Lists runs, and finds one by its id."""

from collections.abc import Sequence
from datetime import datetime

from bylgja.config.workspace import Workspace
from bylgja.crawl.crashes import settle_crashes
from bylgja.data.names import checked_sources
from bylgja.model.errors import NotFoundError, UsageError
from bylgja.model.runs import Run, Status
from bylgja.store.store import open_store

_MOST_NAMED = 5


def list_runs(
    workspace: Workspace,
    sources: Sequence[str] = (),
    *,
    status: Status | None = None,
    since: datetime | None = None,
    limit: int = 20,
    offset: int = 0,
) -> list[Run]:
    """The newest first."""
    with open_store(workspace, create=False) as store:
        settle_crashes(workspace, store)
        runs = [
            run
            for source in checked_sources(workspace, store, sources) or [None]
            for run in store.runs.recent(source, offset + limit, since=since, status=status)
        ]
    return sorted(runs, key=lambda run: run.started_at, reverse=True)[offset : offset + limit]


def get_run(workspace: Workspace, run_id: str) -> Run:
    """The one run whose id is, or starts with, `run_id`."""
    with open_store(workspace, create=False) as store:
        settle_crashes(workspace, store)
        runs = store.runs.starting_with(run_id.strip().lower(), _MOST_NAMED)
    if not runs:
        raise NotFoundError(
            f"No run's id starts with {run_id!r}. Runs are kept for 90 days; list them with: "
            "bylgja runs"
        )
    if len(runs) > 1:
        raise UsageError(
            f"Several runs' ids start with {run_id!r}, such as "
            f"{', '.join(run.run_id for run in runs)}. Type more of the one you mean."
        )
    return runs[0]
