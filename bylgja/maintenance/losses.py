"""Reports a database that was deleted or emptied, until it is restored or given up."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.store.database import LOSS_NOTE
from bylgja.store.sqlite.backups import ID_NOTE, Backups
from bylgja.store.sqlite.losses import has_existed
from bylgja.store.store import Store, database_file, database_name, server_marker

_ACCEPT = "To go on without the old data: bylgja db check --accept-loss"
_NO_BACKUP = "No backup was found; if you have one: bylgja db restore FILE"
_ON_POSTGRES = "To bring it back, use the pg_restore command that this prints: bylgja db restore"


@dataclass(frozen=True, slots=True)
class LostDatabase:
    detail: str
    next_step: str
    backup: Path | None = None  # the last one of the lost database


def loss_of(workspace: Workspace, store: Store) -> LostDatabase | None:
    path, name = database_file(workspace), database_name(workspace)
    backups = Backups(path, workspace.backup_dir) if path else None
    if lost_at := store.claims.note(LOSS_NOTE):
        started = clock.iso_seconds(clock.parse_time(lost_at))
        detail = f"The database {name} was deleted or emptied, and started afresh at {started}."
    elif store.exists:
        return None
    elif has_existed(backups) if backups else server_marker(workspace).exists():
        detail = f"The database {name} has been deleted or emptied."
    else:
        return None
    if not backups:
        return LostDatabase(detail, f"{_ACCEPT}. {_ON_POSTGRES}")
    own_id = store.claims.note(ID_NOTE) if store.exists else None
    if earlier := [each.file for each in backups.all() if each.database_id != own_id]:
        restore = f"To bring it back: bylgja db restore {shlex.quote(str(earlier[-1]))}"
        return LostDatabase(detail, f"{_ACCEPT}. {restore}", earlier[-1])
    return LostDatabase(detail, f"{_ACCEPT}. {_NO_BACKUP}")


def accept_loss(workspace: Workspace, store: Store) -> None:
    """Stop reporting the loss. The lost database's last backup is still kept."""
    if loss_of(workspace, store):
        store.claims.set_note(LOSS_NOTE, "")
