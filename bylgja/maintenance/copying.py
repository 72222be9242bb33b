"""Moves a workspace's SQLite database to PostgreSQL."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bylgja.config.arguments import fill_argument
from bylgja.config.workspace import Workspace
from bylgja.model.errors import UsageError
from bylgja.store.addresses import names_a_server
from bylgja.store.store import database_file, database_name, server_at


@dataclass(frozen=True, slots=True)
class Copied:
    source: str
    target: str  # never with its password
    rows: dict[str, int]


def copy(
    workspace: Workspace, file: Path | None, url: str | None, on_step: Callable[[str], None]
) -> Copied:
    """BYLGJA_DB stands in for the end that is not given. It and the file are left as they are."""
    if names_a_server(file):
        raise UsageError("db copy goes one way, from SQLite to PostgreSQL: db copy FILE URL")
    if url is None and database_file(workspace):
        raise UsageError("Say where to: bylgja db copy postgresql://USER@HOST/DATABASE")
    given = workspace.database if url is None else fill_argument(url, workspace.variables)
    server = server_at(workspace, given)
    path = file.resolve() if file else _own_file(workspace, server.shown)
    from bylgja.store.copying import copy_database  # needs the extra, which `server_at` has checked

    return Copied(str(path), server.shown, copy_database(path, server, on_step))


def _own_file(workspace: Workspace, target: str) -> Path:
    """If BYLGJA_DB names the target already, the file that is used without it."""
    if path := database_file(workspace):
        return path
    if database_name(workspace) == target:
        return (workspace.data_dir / "bylgja.db").resolve()
    raise UsageError(
        f"db copy reads a SQLite file, but BYLGJA_DB is already {database_name(workspace)}. "
        "Name the file too: bylgja db copy data/bylgja.db URL"
    )
