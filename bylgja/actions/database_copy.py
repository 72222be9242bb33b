"""Moves a workspace's SQLite database to PostgreSQL."""

from collections.abc import Callable
from dataclasses import dataclass

from bylgja.config.arguments import fill_argument
from bylgja.config.workspace import Workspace
from bylgja.model.errors import UsageError
from bylgja.store.store import database_file, database_name, server_at


@dataclass(frozen=True, slots=True)
class Copied:
    source: str
    target: str  # never with its password
    rows: dict[str, int]


def copy(workspace: Workspace, url: str, on_step: Callable[[str], None]) -> Copied:
    """The file is left as it is, and so is BYLGJA_DB."""
    path = database_file(workspace)
    if path is None:
        raise UsageError(
            f"db copy reads a SQLite file, but BYLGJA_DB is already {database_name(workspace)}. "
            "Name the file for this command: BYLGJA_DB=data/bylgja.db bylgja db copy URL"
        )
    server = server_at(workspace, fill_argument(url, workspace.variables))
    from bylgja.store.copying import copy_database  # needs the extra, which `server_at` has checked

    return Copied(str(path), server.shown, copy_database(path, server, on_step))
