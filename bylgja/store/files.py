"""Downloaded files. Each is saved once, in `data/files/`, under the SHA-256 of its content.

A small note in `data/downloads/` remembers what each URL gave, so that a later run can ask the
site whether it has changed. No path is made from anything but a hash.
"""

import json
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from bylgja.config.workspace import Workspace
from bylgja.model.fetching import Page, Validators
from bylgja.model.records import Values
from bylgja.system.files import replacing

_LONGEST_CONTENT_TYPE = 200


@dataclass(frozen=True, slots=True)
class SavedFile:
    sha256: str
    size_bytes: int
    content_type: str | None
    validators: Validators


class Downloads:
    """The downloads of one source. URLs are given with their secrets masked."""

    def __init__(self, workspace: Workspace, source: str) -> None:
        self._home = workspace.home
        self._files = workspace.data_dir / "files"
        self._notes = workspace.data_dir / "downloads" / source

    def find(self, url: str) -> SavedFile | None:
        """Return what the URL gave last time, unless that file has since been deleted or cut."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            note = json.loads(self._note(url).read_bytes())
            saved = SavedFile(**{**note, "validators": Validators(*note["validators"])})
            return saved if self._is_whole(saved) else None
        return None

    def save(self, url: str, page: Page, final_url: str) -> SavedFile:
        """Save a response, unless its content is there already. Raise OSError."""
        kind = page.content_type.partition(";")[0].strip().lower()[:_LONGEST_CONTENT_TYPE]
        validators = page.validators.etag, page.validators.last_modified, final_url
        digest = sha256(page.body).hexdigest()
        saved = SavedFile(digest, len(page.body), kind or None, Validators(*validators))
        if not self._is_whole(saved):
            with replacing(self._files / digest) as file:
                file.write(page.body)
        if saved != self.find(url):
            note = {"sha256": digest, "size_bytes": saved.size_bytes, "validators": validators}
            with replacing(self._note(url)) as file:
                file.write(json.dumps({**note, "content_type": saved.content_type}).encode())
        return saved

    def value_of(self, url: str, saved: SavedFile) -> Values:
        """Return the object that a field stores. Its `path` starts at the workspace."""
        return {
            "url": url,
            "path": str((self._files / saved.sha256).relative_to(self._home)),
            "sha256": saved.sha256,
            "bytes": saved.size_bytes,
            "content_type": saved.content_type,
        }

    def _is_whole(self, saved: SavedFile) -> bool:
        file = self._files / saved.sha256
        return file.is_file() and file.stat().st_size == saved.size_bytes

    def _note(self, url: str) -> Path:
        return self._notes / f"{sha256(url.encode(errors='replace')).hexdigest()}.json"
