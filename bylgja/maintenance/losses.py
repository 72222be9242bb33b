"""Reports a SQLite database that was deleted or emptied, until it is restored or given up."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.store.sqlite.backups import ID_NOTE, Backups
from bylgja.store.sqlite.losses import LOSS_NOTE, has_existed
from bylgja.store.store import Store, database_file

_ACCEPT = "To go on without the old data: bylgja db check --accept-loss"


@dataclass(frozen=True, slots=True)
class Loss:
    detail: str
    backup: Path | None  # the last one of the lost database

    @property
    def next_step(self) -> str:
        if self.backup:
            return f"{_ACCEPT}. To bring it back: bylgja db restore {shlex.quote(str(self.backup))}"
        return f"{_ACCEPT}. No backup was found; if you have one: bylgja db restore FILE"


def loss_of(workspace: Workspace, store: Store) -> Loss | None:
    if not (path := database_file(workspace)):
        return None
    backups = Backups(path, workspace.backup_dir)
    if not store.exists and has_existed(backups):
        detail, own_id = f"The database {path} has been deleted or emptied.", None
    elif lost_at := store.claims.note(LOSS_NOTE):
        started = clock.iso_seconds(clock.parse_time(lost_at))
        detail = f"The database {path} was deleted or emptied, and started afresh at {started}."
        own_id = store.claims.note(ID_NOTE)
    else:
        return None
    earlier = [each.file for each in backups.all() if each.database_id != own_id]
    return Loss(detail, earlier[-1] if earlier else None)


def accept_loss(workspace: Workspace, store: Store) -> None:
    """Stop reporting the loss. The lost database's last backup is still kept."""
    if loss_of(workspace, store):
        store.claims.set_note(LOSS_NOTE, "")
