"""Divides the library's URLs among the sources that crawl them, by their routes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bylgja.config.catalog import headings, source_names, unknown_source
from bylgja.config.source.routes import Router
from bylgja.config.workspace import Workspace
from bylgja.library.urls import checked_tags, no_such_urls
from bylgja.model.errors import NotFoundError, UsageError
from bylgja.model.library import DOMAIN_PREFIX, LibraryPlan, LibraryUrl
from bylgja.model.runs import RunRequest
from bylgja.model.text import count_of
from bylgja.store.store import Store, open_store

_MOST_NAMED = 5


def plan(
    workspace: Workspace, store: Store, tags: Sequence[str], workflow: str | None
) -> LibraryPlan:
    """Return the sources to crawl, and the URLs left out. `tags` must be in their stored form."""
    domains = store.library.domains(tags)
    if not domains:
        return LibraryPlan((), notes=(no_such_urls(store, tags),))
    notes = [no_such_urls(store, [tag]) for tag in tags if not store.library.domains([tag])]
    if workflow:
        return LibraryPlan((workflow,), notes=tuple(notes))
    router, sources, unrouted, disabled = Router(headings(workspace)), set(), {}, Counter[str]()
    for domain, count in domains.items():
        config = router.config_for(domain)
        if config is None:
            unrouted[domain] = count
        elif config.enabled:
            sources.add(config.name)
        else:
            disabled[config.name] += count
    notes += [
        f'Left out: {count_of(count, "URL")} routed to {name}, which has "enabled": false.'
        for name, count in disabled.items()
    ]
    fault = _no_route(store, tags, unrouted) if unrouted else None
    return LibraryPlan(tuple(sorted(sources)), sum(unrouted.values()), fault, tuple(notes))


def current_plan(
    workspace: Workspace, tags: Sequence[str] = (), workflow: str | None = None
) -> LibraryPlan:
    with open_store(workspace, create=False) as store, store.snapshot():
        return plan(workspace, store, checked_tags(tags), workflow)


def library_requests(
    workspace: Workspace,
    template: RunRequest,
    tags: Sequence[str] = (),
    workflow: str | None = None,
) -> tuple[list[RunRequest], LibraryPlan]:
    """Return a run request like `template` for each source that has URLs, and the plan.

    The caller must report the plan's `fault`. Raise UsageError if nothing would be crawled.
    """
    if template.mode == "shallow":
        raise UsageError("--no-deep-crawl fetches listings only, and library URLs have none.")
    if workflow is not None and workflow not in source_names(workspace):
        raise unknown_source(workspace, workflow)
    chosen = checked_tags(tags)
    found = current_plan(workspace, chosen, workflow)
    if not found.sources:
        raise UsageError(found.fault) if found.fault else NotFoundError(" ".join(found.notes))
    template = replace(template, tags=chosen, is_workflow=workflow is not None)
    return [replace(template, source=name) for name in found.sources], found


def urls_for(workspace: Workspace, store: Store, run_request: RunRequest) -> list[LibraryUrl]:
    """Return the URLs of a library run, in the order in which they were added."""
    tags, router = run_request.tags or (), Router(headings(workspace))
    with store.snapshot():
        domains = [
            domain
            for domain in store.library.domains(tags)
            if run_request.is_workflow or router.source_for(domain) == run_request.source
        ]
        return store.library.select(tags, domains)


def _no_route(store: Store, tags: Sequence[str], unrouted: Mapping[str, int]) -> str:
    first = list(unrouted)[:_MOST_NAMED]
    examples = [each.url for each in store.library.select(tags, first, _MOST_NAMED)]
    total = sum(unrouted.values())
    more = f" and {total - len(examples):,} more" if total > len(examples) else ""
    return (
        f"No route for {count_of(total, 'URL')}, so not crawled: {', '.join(examples)}{more}. "
        f'Add "{DOMAIN_PREFIX}{first[0]}", or "*" for any host, to a config\'s "routes". '
        "`bylgja urls list` shows each URL's route."
    )
