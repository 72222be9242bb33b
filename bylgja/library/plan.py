"""Shares out the library's URLs among the sources, and says which would get no run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bylgja.config.catalog import headings, source_names, unknown_source
from bylgja.config.source.routes import Router
from bylgja.config.workspace import Workspace
from bylgja.library.urls import checked_tags, no_such_urls
from bylgja.model.errors import NotFoundError, UsageError
from bylgja.model.library import DOMAIN_PREFIX, Plan
from bylgja.model.runs import RunRequest
from bylgja.model.text import count_of
from bylgja.store.store import Store, open_store

_MOST_NAMED = 5


def plan(workspace: Workspace, store: Store, tags: Sequence[str], workflow: str | None) -> Plan:
    """`tags` are in the form that the library keeps."""
    domains = store.library.domains(tags)
    if not domains:
        return Plan((), notes=(no_such_urls(store, tags),))
    notes = [no_such_urls(store, [tag]) for tag in tags if not store.library.domains([tag])]
    if workflow:
        return Plan((workflow,), notes=tuple(notes))
    router, sources, unrouted, paused = Router(headings(workspace)), set(), {}, Counter[str]()
    for domain, count in domains.items():
        config = router.taker(domain)
        if config is None:
            unrouted[domain] = count
        elif config.enabled:
            sources.add(config.name)
        else:
            paused[config.name] += count
    notes += [
        f'Left out: {count_of(count, "URL")} routed to {name}, which has "enabled": false.'
        for name, count in paused.items()
    ]
    fault = _no_route(store, tags, unrouted) if unrouted else None
    return Plan(tuple(sorted(sources)), sum(unrouted.values()), fault, tuple(notes))


def current_plan(
    workspace: Workspace, tags: Sequence[str] = (), workflow: str | None = None
) -> Plan:
    with open_store(workspace, create=False) as store, store.snapshot():
        return plan(workspace, store, checked_tags(tags), workflow)


def library_requests(
    workspace: Workspace, how: RunRequest, tags: Sequence[str] = (), workflow: str | None = None
) -> tuple[list[RunRequest], Plan]:
    """An order like `how` for each source that has URLs. The caller must report the plan's fault.

    Raises UsageError if nothing would be crawled.
    """
    if how.mode == "shallow":
        raise UsageError("--no-deep-crawl fetches listings only, and library URLs have none.")
    if workflow is not None and workflow not in source_names(workspace):
        raise unknown_source(workspace, workflow)
    chosen = checked_tags(tags)
    found = current_plan(workspace, chosen, workflow)
    if not found.sources:
        raise UsageError(found.fault) if found.fault else NotFoundError(" ".join(found.notes))
    how = replace(how, tags=chosen, is_workflow=workflow is not None)
    return [replace(how, source=name) for name in found.sources], found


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
