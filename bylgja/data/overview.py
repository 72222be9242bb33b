"""What the dashboard shows of each source, without reading its records."""

from collections.abc import Iterable

from bylgja.config.workspace import Workspace
from bylgja.data.names import known_sources
from bylgja.model.runs import Run
from bylgja.store.store import open_store


def all_sources(workspace: Workspace) -> list[str]:
    """Those with a config, records or runs."""
    with open_store(workspace, create=False) as store:
        return known_sources(workspace, store)


def recent_runs(workspace: Workspace, sources: Iterable[str], limit: int) -> dict[str, list[Run]]:
    """Up to `limit` of each source, the newest first."""
    with open_store(workspace, create=False) as store, store.snapshot():
        return {source: store.runs.recent(source, limit) for source in sources}
