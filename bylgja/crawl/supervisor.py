"""Runs several sources at once, each in a process of its own."""

from collections import deque
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait

from bylgja.config.workspace import Workspace
from bylgja.crawl.child import Child
from bylgja.crawl.job import Job
from bylgja.model.runs import Progress, Run
from bylgja.model.signals import deferred_stop_signals
from bylgja.store.store import Store

_POLL_SECONDS = 0.1


def supervise(
    workspace: Workspace,
    store: Store,
    jobs: Sequence[Job],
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
                    children.append(Child(workspace, waiting.popleft()))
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
