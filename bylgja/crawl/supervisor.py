"""Runs several sources at once, each in a process of its own."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import wait

from bylgja.config.workspace import Workspace
from bylgja.crawl.child import Child, start_process
from bylgja.crawl.job import Job
from bylgja.model.runs import Progress, Run
from bylgja.store.store import Store
from bylgja.system.processes import Peer
from bylgja.system.signals import deferred_stop_signals

_POLL_SECONDS = 0.1


@contextmanager
def head_start(sources: Sequence[str]) -> Iterator[dict[str, Peer]]:
    """The first source's process, which loads its libraries while the configs are checked."""
    early = {name: start_process(name) for name in sources[:1]}
    try:
        yield early
    finally:
        for unused in early.values():
            unused.process.kill()
            unused.process.wait()
            unused.connection.close()


def supervise(
    workspace: Workspace,
    store: Store,
    jobs: Sequence[Job],
    early: dict[str, Peer],
    on_progress: Callable[[Progress], None],
) -> list[Run]:
    """The finished runs. After SIGTERM or Ctrl-C, the jobs that had not started have none."""
    waiting, parallel = deque(jobs), workspace.parallel
    children: list[Child] = []
    runs: list[Run] = []
    with deferred_stop_signals() as signals:
        try:
            while children or (waiting and not signals):
                while waiting and not signals and len(children) < parallel:
                    job = waiting.popleft()
                    peer = early.pop(job.source.name, None) or start_process(job.source.name)
                    children.append(Child(workspace, job, peer))
                ready = wait([child.connection for child in children], _POLL_SECONDS)
                for child in list(children):
                    if signals:
                        child.ask_to_stop()
                    if child.connection in ready and (progress := child.hear()):
                        on_progress(progress)
                    child.kill_if_overdue()
                    if child.is_done:
                        children.remove(child)
                        runs.append(child.end(store))
                        on_progress(Progress(runs[-1], 0))
        finally:
            for child in children:
                child.kill()
    return runs
