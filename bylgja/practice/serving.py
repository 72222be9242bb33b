"""Brings the practice site up, for `demo` or for the length of a crawl."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from bylgja.config.source import Source
from bylgja.config.workspace import Workspace
from bylgja.model.errors import UsageError

if TYPE_CHECKING:
    from bylgja.practice.look import Look

DEFAULT_PORT = 8471
_PORT_VARIABLE = "BYLGJA_PRACTICE_PORT"


@contextmanager
def practice_site(workspace: Workspace, sources: Iterable[Source]) -> Iterator[Workspace]:
    """The site is up inside the block if any of `sources` points at it.

    Gives the workspace to crawl with, in which the site is exempt from the environment's proxy.
    Raises BylgjaError on entry if another program has the port.
    """
    if not any(is_practice(workspace, source) for source in sources):
        yield workspace
        return
    port = _port_text(workspace)
    others = workspace.setting("no_proxy") or workspace.setting("NO_PROXY") or ""
    no_proxy = f"{others},127.0.0.1:{port},localhost:{port}".lstrip(",")
    with _serving(workspace, is_demo=False):
        yield Workspace(workspace.home, {**workspace.variables, "no_proxy": no_proxy})


def is_practice(workspace: Workspace, source: Source) -> bool:
    port = _port_text(workspace)
    roots = (f"http://127.0.0.1:{port}/", f"http://localhost:{port}/")
    return any(f"{origin.url}/".startswith(roots) for origin in source.origins)


@contextmanager
def demo_site(workspace: Workspace) -> Iterator[str]:
    """The site is up inside the block, at the address that is given."""
    with _serving(workspace, is_demo=True):
        yield f"http://127.0.0.1:{_port_text(workspace)}/"


def choose_look(workspace: Workspace, day: int | None, is_redesigned: bool | None) -> "Look":
    """Remember the look for the workspace's crawls. What is None stays as it is."""
    from bylgja.practice.look import Look, read_look, write_look

    old = read_look(_look_file(workspace))
    new = Look(day or old.day, old.is_redesigned if is_redesigned is None else is_redesigned)
    if new != old:
        write_look(_look_file(workspace), new)
    return new


def _serving(workspace: Workspace, is_demo: bool) -> AbstractContextManager[None]:
    from bylgja.practice.look import read_look
    from bylgja.practice.server import serving

    port = _port_text(workspace)
    if not (port.isascii() and port.isdecimal() and len(port) < 6 and 0 < int(port) < 65536):
        raise UsageError(f"{_PORT_VARIABLE} is {port!r}; set it to a port from 1024 to 65535")
    return serving(int(port), lambda: read_look(_look_file(workspace)), is_demo)


def _port_text(workspace: Workspace) -> str:
    return workspace.setting(_PORT_VARIABLE) or str(DEFAULT_PORT)


def _look_file(workspace: Workspace) -> Path:
    return workspace.data_dir / "practice.json"
