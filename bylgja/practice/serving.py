"""Starts the practice site, for `demo` or while a command fetches from it.

Every crawl imports this module, so the server is imported only when it is needed.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from bylgja.config.workspace import Workspace
from bylgja.crawl.sources import checked_source
from bylgja.model.errors import UsageError
from bylgja.model.library import LibraryUrl
from bylgja.model.runs import RunRequest
from bylgja.store.store import open_store
from bylgja.system.files import replacing

if TYPE_CHECKING:
    from bylgja.config.source import Source
    from bylgja.practice.pages import Look

DEFAULT_PORT = 8471
_PORT_VARIABLE = "BYLGJA_PRACTICE_PORT"


class PracticeSite:
    """The site as a `runner.crawl.Service`."""

    def is_needed_by(
        self, workspace: Workspace, source: "Source", urls: Sequence[LibraryUrl] = ()
    ) -> bool:
        """`urls` are those of a library run. Without them, the source's routes are followed."""
        if any(is_practice_url(workspace, origin.url) for origin in source.origins):
            return True
        if source.routes and not (urls or source.origins):
            urls = _local_library_urls(workspace, source.name)
        return any(is_practice_url(workspace, each.url) for each in urls)

    @contextmanager
    def running(self, workspace: Workspace) -> Iterator[Workspace]:
        """Serve the site, and yield a workspace that reaches it without the environment's proxy.

        Raises BylgjaError on entry if another program has the port.
        """
        port = _port_text(workspace)
        others = workspace.setting("no_proxy") or workspace.setting("NO_PROXY") or ""
        no_proxy = f"{others},127.0.0.1:{port},localhost:{port}".lstrip(",")
        with _serving(workspace, is_demo=False):
            origins = (f"http://127.0.0.1:{port}", f"http://localhost:{port}")
            yield Workspace(workspace.home, {**workspace.variables, "no_proxy": no_proxy}, origins)


_SITE = PracticeSite()
SERVICES = (_SITE,)  # what the command line and the MCP server pass to the runner


def practice_site(
    workspace: Workspace, sources: Iterable["Source"]
) -> AbstractContextManager[Workspace]:
    """Serve the site during the block if any of the sources points at it."""
    is_needed = any(_SITE.is_needed_by(workspace, source) for source in sources)
    return _SITE.running(workspace) if is_needed else nullcontext(workspace)


def practice_site_for_source(workspace: Workspace, name: str) -> AbstractContextManager[Workspace]:
    """Serve the site during the block if the named source points at it."""
    try:
        return practice_site(workspace, [checked_source(workspace, name)])
    except UsageError:  # the command itself reports a missing or broken config
        return nullcontext(workspace)


def practice_site_for_url(workspace: Workspace, url: str) -> AbstractContextManager[Workspace]:
    """Serve the site during the block if the URL is one of its own."""
    is_needed = is_practice_url(workspace, url.strip())
    return _SITE.running(workspace) if is_needed else nullcontext(workspace)


@contextmanager
def demo_site(workspace: Workspace) -> Iterator[str]:
    """Serve the site during the block, and yield its address."""
    with _serving(workspace, is_demo=True):
        yield f"http://127.0.0.1:{_port_text(workspace)}/"


def choose_look(workspace: Workspace, day: int | None, is_redesigned: bool | None) -> "Look":
    """Save the look for the workspace's crawls. An argument that is None keeps its old value."""
    from bylgja.practice.pages import Look

    old = _saved_look(workspace)
    new = Look(day or old.day, old.is_redesigned if is_redesigned is None else is_redesigned)
    if new != old:
        with replacing(_look_file(workspace)) as file:
            file.write(new.to_json())
    return new


def _local_library_urls(workspace: Workspace, source: str) -> list[LibraryUrl]:
    from bylgja.library.planning import urls_for

    local = RunRequest(source, tags=("domain:127.0.0.1", "domain:localhost"))
    with open_store(workspace, create=False) as store:
        return urls_for(workspace, store, local)


def _saved_look(workspace: Workspace) -> "Look":
    """Return the default look if none has been saved or the file is damaged."""
    from bylgja.practice.pages import Look

    try:
        return Look.from_json(_look_file(workspace).read_bytes())
    except (OSError, ValueError):
        return Look()


def _serving(workspace: Workspace, is_demo: bool) -> AbstractContextManager[None]:
    from bylgja.practice.server import serving

    port = _port_text(workspace)
    if not (port.isascii() and port.isdecimal() and len(port) < 6 and 0 < int(port) < 65536):
        raise UsageError(f"{_PORT_VARIABLE} is {port!r}; set it to a port from 1024 to 65535")
    return serving(int(port), lambda: _saved_look(workspace), is_demo)


def is_practice_url(workspace: Workspace, url: str) -> bool:
    port = _port_text(workspace)
    return f"{url}/".startswith((f"http://127.0.0.1:{port}/", f"http://localhost:{port}/"))


def _port_text(workspace: Workspace) -> str:
    return workspace.setting(_PORT_VARIABLE) or str(DEFAULT_PORT)


def _look_file(workspace: Workspace) -> Path:
    return workspace.data_dir / "practice.json"
