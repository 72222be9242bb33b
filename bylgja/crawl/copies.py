"""Keeps a copy of each data file, so that a 304 can stand for its download.

A run then reads the copy exactly as it would read the download. That makes a 304 safe after an
edit to the config, an interruption, a run with `-n`, or an `undo`.
"""

import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from bylgja.config.source import Source
from bylgja.config.workspace import Workspace
from bylgja.crawl.conditions import LONGEST_UNREAD, UNCONDITIONAL, can_vouch
from bylgja.crawl.keys import digest
from bylgja.model import clock
from bylgja.model.fetching import NotModified, Outcome, Page, Request, Validators
from bylgja.model.files import HEAD_BYTES, Spool
from bylgja.store.pages import Pages
from bylgja.system.files import replacing


class FileCopies:
    """No method raises: without its copy, a file is simply downloaded again."""

    def __init__(self, workspace: Workspace, source: Source, refetches: bool = False) -> None:
        self._folder = Pages(workspace, source.name).folder
        self._source = source
        self._refetches = refetches
        self._used: set[Path] = set()

    def has(self, request: Request) -> bool:
        return self._file_of(request).exists()

    def fetch(self, fetch: Callable[[Request], Outcome], request: Request) -> Outcome:
        """Fetch the request, conditionally if it has a copy. Any thread may call this."""
        is_wanted = request.file_rule and request.validators == UNCONDITIONAL
        copy = self._load(request) if is_wanted and not self._refetches else None
        if copy is None:
            return fetch(request)
        outcome = fetch(replace(request, validators=copy.validators))
        # Without validators, the copy is not stored again, and so keeps its age.
        return (
            replace(copy, validators=UNCONDITIONAL) if isinstance(outcome, NotModified) else outcome
        )

    def keep(self, request: Request, page: Page) -> None:
        """Store a download if its server can say later that it has not changed."""
        file, secrets = self._file_of(request), self._source.secrets
        self._used.add(file)
        has_secret = page.next_link and secrets.mask_url(page.next_link) != page.next_link
        if not can_vouch(page.validators) or request.method != "GET" or has_secret:
            return
        self.drop(request)
        with suppress(OSError):
            with replacing(file) as copy:
                if page.spool:
                    with page.spool.open() as body:
                        shutil.copyfileobj(body, copy)
                else:
                    copy.write(page.body)
            note = {
                "url": self._source.stored_url(page.url),
                "content_type": page.content_type,
                "etag": page.validators.etag,
                "last_modified": page.validators.last_modified,
                "next_link": page.next_link,
                "is_public": page.is_public,
                "bytes": file.stat().st_size,
                "read_at": clock.iso(clock.now()),
            }
            with replacing(file.with_suffix(".json")) as written:
                written.write(json.dumps(note, indent=1).encode())

    def drop(self, request: Request) -> None:
        _delete(self._file_of(request))

    def tidy(self, is_complete: bool) -> None:
        """Delete the copies that are too old to use, and those that a complete run did not need."""
        oldest = (clock.now() - LONGEST_UNREAD - timedelta(1)).timestamp()
        with suppress(OSError):
            for draft in self._folder.glob(".file-*.tmp"):  # left by a run that was killed
                draft.unlink()
            for file in self._folder.glob("file-*.copy"):
                if file not in self._used and (is_complete or file.stat().st_mtime < oldest):
                    _delete(file)

    def _file_of(self, request: Request) -> Path:
        # Other headers or cookies may get another file from the same URL.
        options, mask = self._source.request, self._source.secrets.mask
        asked = [
            self._source.stored_url(request.url),
            mask(str([options.headers, options.cookies, *request.headers])),
        ]
        return self._folder / f"file-{digest(asked)}.copy"

    def _load(self, request: Request) -> Page | None:
        file = self._file_of(request)
        try:
            note = json.loads(file.with_suffix(".json").read_bytes())
            read_at = clock.parse_time(note["read_at"])
            if read_at <= clock.now() - LONGEST_UNREAD or clock.is_ahead(read_at):
                return None
            spool = Spool(file.open("rb"))
            if spool.size != note["bytes"] or spool.size > self._source.request.max_file_bytes:
                return None
            with spool.open() as body:
                head = body.read(HEAD_BYTES)
            is_redirected = note["url"] != self._source.stored_url(request.url)
            return Page(
                note["url"] if is_redirected else request.url,
                head,
                note["content_type"],
                Validators(note["etag"], note["last_modified"], note["url"]),
                note["next_link"],
                note["is_public"],
                spool=spool,
            )
        except (OSError, ValueError, KeyError, TypeError):
            return None


def _delete(file: Path) -> None:
    with suppress(OSError):
        file.with_suffix(".json").unlink(missing_ok=True)
        file.unlink(missing_ok=True)
