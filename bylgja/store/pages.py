"""Saved pages: each source has a folder with a few good pages and the latest failing ones.

A page is two files: its body, which opens in a browser or an editor, and a `.about` file of JSON.
"""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b
from pathlib import Path
from typing import Any, Literal

from bylgja.config.catalog import source_names
from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.extraction import Entry, Step
from bylgja.model.fetching import Interaction, Page, Request
from bylgja.system.files import replacing

Role = Literal["listing", "good", "failed", "further"]

MOST_BYTES = 2_000_000
MOST_KEPT: dict[Role, int] = {"listing": 2, "good": 6, "failed": 12, "further": 48}
_ABOUT = ".about"
_PAGE_KEYS = ("url", "content_type", "next_link", "is_rendered")


@dataclass(frozen=True, slots=True)
class SavedPage:
    role: Role
    page: Page
    about: Step | Entry  # the listing step or entry for which it was requested
    run_id: str
    saved_at: datetime
    key: str | None = None  # of a good page's record, or of a further page's request
    is_cut: bool = False  # the body was truncated to MOST_BYTES


class Pages:
    def __init__(self, workspace: Workspace, source: str) -> None:
        self.folder = _root(workspace) / source

    def save(self, saved: SavedPage) -> Path:
        """Save a page and return its file, deleting the oldest beyond MOST_KEPT. Raise OSError."""
        page, about = saved.page, saved.about
        identity = [
            page.url,
            (about.origin, about.number) if isinstance(about, Step) else saved.key,
            saved.run_id if saved.role == "failed" else None,
        ]
        name = blake2b(json.dumps(identity).encode(), digest_size=5).hexdigest()
        kind = next((each for each in ("html", "json", "xml") if each in page.content_type), "txt")
        file = self.folder / f"{saved.role}-{name}.{kind}"
        with replacing(file) as body:
            body.write(page.body)
        with replacing(file.with_name(file.name + _ABOUT)) as note:
            note.write(json.dumps(_described(saved), indent=1).encode())
        for old in self._notes(saved.role)[: -MOST_KEPT[saved.role]]:
            old.unlink(missing_ok=True)
            old.with_suffix("").unlink(missing_ok=True)
        return file

    def load(self, role: Role) -> dict[Path, SavedPage]:
        """Return the saved pages by file, oldest first, skipping any that cannot be read."""
        found = {}
        for note in self._notes(role):
            file = note.with_suffix("")
            with suppress(OSError, ValueError, KeyError, TypeError):
                found[file] = _restored(role, json.loads(note.read_bytes()), file.read_bytes())
        return found

    def _notes(self, role: Role) -> list[Path]:
        """Return the notes, oldest first. One dated in the future was saved before the others."""
        latest = time.time() + clock.TOLERANCE.total_seconds()
        dated = _dated(self.folder, f"{role}-*{_ABOUT}")
        return [note for *_, note in sorted((at <= latest, at, note) for at, note in dated)]


def prune(workspace: Workspace, before: datetime) -> int:
    """Delete the pages saved before that time, and return how many there were.

    The good pages of a source that still has a config are kept, since repairing it may need them.
    """
    sources, deleted = source_names(workspace), 0
    for changed_at, file in list(_dated(_root(workspace), "*/*")):
        is_sample = (
            file.name.startswith(("listing-", "good-", "further-")) and file.parent.name in sources
        )
        if changed_at < before.timestamp() and not is_sample and file.is_file():
            file.unlink(missing_ok=True)
            deleted += file.suffix == _ABOUT
            if file.parent.name not in sources:
                with suppress(OSError):  # it is not empty yet
                    file.parent.rmdir()
    return deleted


def _root(workspace: Workspace) -> Path:
    return workspace.data_dir / "pages"


def _dated(folder: Path, pattern: str) -> Iterator[tuple[float, Path]]:
    for file in folder.glob(pattern):
        with suppress(FileNotFoundError):  # a run has just deleted it
            yield file.stat().st_mtime, file


def _described(saved: SavedPage) -> dict[str, object]:
    page, about = saved.page, saved.about
    described: dict[str, object] = {
        **{key: getattr(page, key) for key in _PAGE_KEYS},
        "run_id": saved.run_id,
        "saved_at": clock.iso(saved.saved_at),
        "key": saved.key,
        "is_cut": saved.is_cut,
    }
    if isinstance(about, Entry):
        entry = {"link": about.link, "page_url": about.page_url, "values": dict(about.values)}
        return {**described, "entry": entry}
    step = {"origin": about.origin, "number": about.number, "depth": about.depth}
    request = {"url": about.request.url, "method": about.request.method}
    described |= {"clicks": about.request.clicks} if about.request.clicks else {}
    return {**described, "step": {**step, "meta": dict(about.meta)}, "request": request}


def _restored(role: Role, note: dict[str, Any], body: bytes) -> SavedPage:
    page = Page(body=body, **{key: note[key] for key in _PAGE_KEYS})
    clicked = Interaction(clicks=note["clicks"]) if "clicks" in note else None
    about: Step | Entry = (
        Entry(**note["entry"], is_whole=False)
        if "entry" in note
        else Step(**note["step"], request=Request(**note["request"], interaction=clicked))
    )
    saved_at = clock.parse_time(note["saved_at"])
    return SavedPage(role, page, about, note["run_id"], saved_at, note["key"], note["is_cut"])
