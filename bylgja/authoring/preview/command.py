"""Tries a config on a few pages, and stores nothing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from bylgja.authoring.preview.live import preview_live
from bylgja.authoring.preview.pages import Preview
from bylgja.authoring.preview.saved import preview_saved
from bylgja.authoring.stored import Stored
from bylgja.authoring.visitor import Visitor, visiting
from bylgja.config.source import Source
from bylgja.config.source.request_rules import url_fault
from bylgja.config.workspace import Workspace
from bylgja.crawl.job import Job
from bylgja.crawl.sources import checked_source
from bylgja.model.errors import UsageError
from bylgja.model.library import LibraryUrl
from bylgja.model.runs import Run, RunRequest
from bylgja.model.urls import canonical, host_of, resolve
from bylgja.practice.serving import practice_site
from bylgja.store.pages import Pages
from bylgja.store.store import open_store


def preview(
    workspace: Workspace, name: str, url: str | None = None, from_saved: bool = False
) -> Preview:
    """A page that fails is part of the result. `url` is on its hosts or in the library."""
    if url is not None and from_saved:
        raise UsageError("--url asks the site, and --saved does not. Give only one of them.")
    if url is not None and (fault := url_fault(url)):
        raise UsageError(f"--url: {fault}")
    source = checked_source(workspace, name)
    if from_saved:
        return preview_saved(source, Pages(workspace, name), stored_records(workspace, source))
    url = url and resolve(url)
    with site_visitor(workspace, source, [canonical(url)] if url else []) as visitor:
        return preview_live(source, visitor, url)


@contextmanager
def site_visitor(
    workspace: Workspace, source: Source, urls: Sequence[str] = ()
) -> Iterator[Visitor]:
    """It shares each host's pace with the workspace's crawls.

    Those of `urls` that the library holds are allowed and trusted as in a run over the library.
    """
    with (
        open_store(workspace, create=False) as store,
        practice_site(workspace, [source]) as crawling,
    ):
        held = [LibraryUrl(url) for url in store.library.held(urls)]
        run_request = RunRequest(source.name)
        trusted = Job(source, run_request, Run.begin(run_request, None), held).trusted_origins()
        hosts = {host_of(each.url) for each in held}
        with visiting(source, crawling, store.pace, hosts, trusted) as visitor:
            yield visitor


def stored_records(workspace: Workspace, source: Source) -> Stored:
    with open_store(workspace, create=False) as store:
        return Stored(source, store.records.scan(source.name))
