"""Tries a config on a few pages, and stores nothing."""

from collections.abc import Iterator
from contextlib import contextmanager

from bylgja.actions.practice import practice_site
from bylgja.actions.sources import checked_source
from bylgja.authoring.live import preview_live
from bylgja.authoring.preview import Preview
from bylgja.authoring.replay import preview_saved
from bylgja.authoring.stored import Stored
from bylgja.authoring.visitor import Visitor, visiting
from bylgja.config.request_rules import url_fault
from bylgja.config.source import Source
from bylgja.config.workspace import Workspace
from bylgja.model.errors import UsageError
from bylgja.model.urls import resolve
from bylgja.store.pages import Pages
from bylgja.store.store import open_store


def preview(
    workspace: Workspace, name: str, url: str | None = None, from_saved: bool = False
) -> Preview:
    """A page that fails is part of the result. `url` must be on one of the source's hosts."""
    if url is not None and from_saved:
        raise UsageError("--url asks the site, and --saved does not. Give only one of them.")
    if url is not None and (fault := url_fault(url)):
        raise UsageError(f"--url: {fault}")
    source = checked_source(workspace, name)
    if from_saved:
        return preview_saved(source, Pages(workspace, name), stored_records(workspace, source))
    with site_visitor(workspace, source) as visitor:
        return preview_live(source, visitor, url and resolve(url))


@contextmanager
def site_visitor(workspace: Workspace, source: Source) -> Iterator[Visitor]:
    """It shares each host's pace with the workspace's crawls."""
    with (
        open_store(workspace, create=False) as store,
        practice_site(workspace, [source]) as crawling,
        visiting(source, crawling, store.pace) as visitor,
    ):
        yield visitor


def stored_records(workspace: Workspace, source: Source) -> Stored:
    with open_store(workspace, create=False) as store:
        return Stored(source, store.records.scan(source.name))
