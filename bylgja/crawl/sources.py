"""Selects the sources that a command names, and loads their configs with every check."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bylgja.config import catalog
from bylgja.config.workspace import Workspace
from bylgja.model.errors import ConfigError, NotFoundError, UsageError, did_you_mean
from bylgja.model.library import LibraryPlan
from bylgja.model.runs import Mode, RunRequest, retired_in_words

if TYPE_CHECKING:
    from bylgja.config.source import Source
    from bylgja.config.source.loader import Draft


def checked_source(workspace: Workspace, name: str) -> "Source":
    """Return the named source, having checked that its selectors and expressions compile.

    Raises NotFoundError, or ConfigError with every error.
    """
    from bylgja.config.source.loader import find_config

    return checked_draft(workspace, find_config(workspace, name)).finished()


def outlined_source(workspace: Workspace, name: str) -> "Source":
    """Do `checked_source`, but compile no selector or expression unless there are other errors.

    Compiling them loads the HTML parsers, which take 10 MB.
    """
    from bylgja.config.source.loader import find_config

    try:
        return _draft(workspace, find_config(workspace, name), None).finished()
    except ConfigError:
        return checked_source(workspace, name)


def checked_draft(workspace: Workspace, path: Path, own: dict[str, Any] | None = None) -> "Draft":
    # Imported here, because a cron wake with nothing due selects sources but loads none.
    from bylgja.config.source.routes import shared_route_warnings
    from bylgja.extract.checks import problems

    draft = _draft(workspace, path, own)
    draft = draft.adding(problems(draft.source))
    return draft.adding(shared_route_warnings(workspace, draft.source))


def _draft(workspace: Workspace, path: Path, own: dict[str, Any] | None) -> "Draft":
    from bylgja.config.source.loader import read_draft
    from bylgja.config.source.routes import routes_meant

    draft = read_draft(workspace, path, own)
    return replace(draft, source=replace(draft.source, routes=routes_meant(draft.source.routes)))


def select_sources(workspace: Workspace, names: Sequence[str], vertical: str | None) -> list[str]:
    """Return the named sources and those of `vertical`, or raise UsageError if there are none.

    A source that is disabled, or has only `routes`, is selected only by name. A broken one is
    included, so that it gets a failed run.
    """
    if not names and vertical is None:
        raise UsageError("Name what to crawl: --source NAME, --source all or --vertical NAME.")
    known = catalog.source_names(workspace)
    chosen = []
    for name in names:
        if name == "all":
            chosen += _enabled(workspace, catalog.headings(workspace))
        elif name in known and catalog.heading(workspace, name).is_retired:
            raise UsageError(retired_in_words(name))
        elif name in known:
            chosen.append(name)
        else:
            raise catalog.unknown_source(workspace, name)
    if vertical is not None:
        chosen += _enabled(workspace, _members(workspace, vertical))
    return list(dict.fromkeys(chosen))


def select_requests(
    workspace: Workspace,
    how: RunRequest,
    names: Sequence[str] = (),
    vertical: str | None = None,
    tags: Sequence[str] = (),
    is_library: bool = False,
    workflow: str | None = None,
) -> tuple[list[RunRequest], LibraryPlan]:
    """Return a run request like `how` for each source that the arguments of `crawl` select.

    Raises UsageError. The caller must report the plan's warnings.
    """
    if sum(map(bool, (names, vertical, tags or is_library))) != 1:
        raise UsageError(
            "Say what to crawl: either --source NAME|all, or --vertical NAME, or library URLs "
            "with --tag TAG or --library."
        )
    if tags or is_library:
        from bylgja.library.planning import library_requests

        return library_requests(workspace, how, tags, workflow)
    if workflow is not None:
        raise UsageError("--workflow names the config for library URLs. Use --tag or --library.")
    sources = select_sources(workspace, names, vertical)
    run_requests = [fitted(workspace, replace(how, source=name)) for name in sources]
    return run_requests, LibraryPlan(tuple(sources))


def select_mode(is_shallow: bool, is_incremental: bool, is_retry: bool) -> Mode:
    if is_shallow + is_incremental + is_retry > 1:
        raise UsageError("Choose one of --no-deep-crawl, --incremental and --retry-failed.")
    if is_shallow or is_retry:
        return "shallow" if is_shallow else "retry"
    return "incremental" if is_incremental else "full"


def fitted(workspace: Workspace, run_request: RunRequest) -> RunRequest:
    """Turn a request for a source that has only `routes` into one for its library URLs."""
    if (
        run_request.tags is not None
        or not catalog.heading(workspace, run_request.source).is_library_only
    ):
        return run_request
    if run_request.mode == "shallow":
        raise UsageError(
            f"--no-deep-crawl fetches listings only, and {run_request.source} has none."
        )
    return replace(run_request, tags=())


def _members(workspace: Workspace, vertical: str) -> list[catalog.Heading]:
    headings = catalog.headings(workspace)
    members = [heading for heading in headings if heading.vertical == vertical]
    if headings and not members:
        verticals = sorted({heading.vertical for heading in headings if heading.vertical})
        advice = did_you_mean(vertical, verticals) or (
            f" The verticals are: {', '.join(verticals)}."
            if verticals
            else ' Set "vertical" in their configs.'
        )
        raise NotFoundError(f"No source is in the vertical {vertical!r}.{advice}")
    return members


def _enabled(workspace: Workspace, headings: list[catalog.Heading]) -> list[str]:
    if not headings:
        raise NotFoundError(
            f"There are no configs in {workspace.configs_dir}. Name the workspace with --home, "
            "or make one with `bylgja init`."
        )
    if all(heading.is_library_only for heading in headings):
        raise UsageError(
            f'These have "routes" and no listing: {", ".join(h.name for h in headings)}. '
            "Crawl their URLs with: bylgja crawl --library"
        )
    headings = [heading for heading in headings if not heading.is_library_only]
    names = [heading.name for heading in headings if heading.enabled]
    if not names:
        raise UsageError(
            f'All of these sources have "enabled": false: {", ".join(h.name for h in headings)}. '
            "Enable one, or crawl it by name with --source."
        )
    return names
