"""Things that are done, or said, at most once a day."""

from datetime import datetime, timedelta

from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.store.store import Store, open_store


def claim_chore(workspace: Workspace, chore: str, subject: str = "") -> bool:
    """True for one caller a day, or sooner if the subject has changed."""
    with open_store(workspace) as store, store.transaction():
        now, (done_at, done_subject) = clock.now(), last_done(store, chore)
        if done_at and abs(now - done_at) < timedelta(days=1) and done_subject == subject:
            return False
        store.claims.set_note(chore, f"{clock.iso(now)} {subject}")
    return True


def last_done(store: Store, chore: str) -> tuple[datetime | None, str]:
    at, _, subject = (store.claims.note(chore) or "").partition(" ")
    return clock.parse_time(at) if at else None, subject
