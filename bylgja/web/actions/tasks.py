"""Keeps the slow work that the web has started: a process for each task, and its outcome."""

import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, Literal

from flask import current_app
from werkzeug.exceptions import Conflict, TooManyRequests

from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.errors import BylgjaError, NotFoundError
from bylgja.model.runs import Progress, Run, RunRequest
from bylgja.model.text import count_of
from bylgja.system.tasks import MOST_AT_ONCE, TaskProcess, TaskProgress, terminate

TaskKind = Literal["draft", "repair", "crawl", "comparison", "test", "delivery"]
TaskStatus = Literal["running", "done", "failed"]

_KEPT = 100
_POLL_SECONDS = 0.2
_AFTER_CRAWL_SECONDS = 300  # for its alerts, which are sent after the run's own timeout


@dataclass(slots=True)
class WebTask:
    """A task and its outcome. Other threads may read it and set `stop`, but change nothing else."""

    kind: TaskKind
    subject: str  # the source or the URL that it works on
    limit_seconds: float
    progress: str
    asked: Any = None  # what the request said, for the page that shows the outcome
    id: str = field(default_factory=lambda: secrets.token_hex(12))
    started_at: datetime = field(default_factory=clock.now)
    result: Any = None
    error: str | None = None
    stop: threading.Event = field(default_factory=threading.Event)
    ended: threading.Event = field(default_factory=threading.Event)

    @property
    def status(self) -> TaskStatus:
        return "running" if not self.ended.is_set() else "failed" if self.error else "done"

    @property
    def elapsed_seconds(self) -> int:
        return max(int((clock.now() - self.started_at).total_seconds()), 0)


class WebTasks:
    """The running tasks, and the latest that have ended. A restart forgets them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tasks: dict[str, WebTask] = {}

    def start(
        self, task: WebTask, work: Callable[..., object], *, reports_progress: bool = False
    ) -> WebTask:
        """Start `work`, which must be picklable, and return at once.

        If the same work is running already, as after a double click, return that task instead.
        """
        with self._lock:
            running = self.running()
            for each in running:
                if (each.kind, each.subject, each.asked) == (task.kind, task.subject, task.asked):
                    return each
            if len(running) >= MOST_AT_ONCE:
                raise TooManyRequests(
                    f"{MOST_AT_ONCE} tasks are running, which is the limit. "
                    "Try again when one has ended."
                )
            ended = [each.id for each in self._tasks.values() if each.ended.is_set()]
            for task_id in ended[:-_KEPT]:
                del self._tasks[task_id]
            _start_thread(task, work, reports_progress)
            self._tasks[task.id] = task
        return task

    def running(self) -> list[WebTask]:
        return [each for each in list(self._tasks.values()) if not each.ended.is_set()]

    def __contains__(self, task_id: str) -> bool:
        return task_id in self._tasks

    def find(self, task_id: str, noun: str = "task") -> WebTask:
        if task := self._tasks.get(task_id):
            return task
        raise NotFoundError(
            f"There is no such {noun}. `bylgja web` keeps only its last {_KEPT} tasks, and forgets "
            "them when it restarts, with any draft or repair that was not saved. Start it again."
        )

    def finished(self, task_id: str, kind: TaskKind) -> WebTask:
        """Return a task that has a result. Raises NotFoundError or Conflict."""
        task = self.find(task_id, kind)
        if task.kind != kind:
            raise NotFoundError(f"That task is a {task.kind}, and not a {kind}.")
        if task.status != "done":
            raise Conflict(task.error or f"The {kind} is not ready yet. Wait for its task to end.")
        return task

    def stop_all(self) -> None:
        """Let each crawl store what it has fetched, and wait for the processes to end."""
        running = self.running()
        for task in running:
            task.stop.set()
        for task in running:
            task.ended.wait()


def tasks() -> WebTasks:
    found: WebTasks = current_app.config["TASKS"]
    return found


def start_crawl(workspace: Workspace, run_request: RunRequest, purpose: str) -> WebTask:
    """Start a run, whose record is the task's result. `purpose` is a sentence for the user."""
    seconds = run_request.timeout_seconds + _AFTER_CRAWL_SECONDS
    task = WebTask("crawl", run_request.source, seconds, "Starting the crawl.", asked=purpose)
    return tasks().start(task, partial(_crawl, workspace, run_request), reports_progress=True)


def _crawl(
    workspace: Workspace, run_request: RunRequest, on_progress: Callable[[str], None]
) -> Run:
    from bylgja.practice.serving import SERVICES
    from bylgja.runner.crawl import crawl

    def report(progress: Progress) -> None:
        done, listed = progress.run.records_processed, progress.listed
        on_progress(f"Crawling: {count_of(done, 'record')} stored, of {listed:,} listed so far.")

    if not (runs := crawl(workspace, [run_request], report, SERVICES)):
        raise BylgjaError("A signal stopped the crawl before it began.")
    return runs[0]


def _start_thread(task: WebTask, work: Callable[..., object], reports_progress: bool) -> None:
    """Give the task a thread of its own, because a process dies with the thread that starts it."""
    threading.Thread(target=_run, args=(task, work, reports_progress), daemon=True).start()


def _run(task: WebTask, work: Callable[..., object], reports_progress: bool) -> None:
    child = None
    fault: str | None = "The task's process died. The output of `bylgja web` has the details."
    try:
        child = TaskProcess("web")
        child.begin(work, reports_progress)
        task.result, fault = _result_of(task, child), None
    except BylgjaError as error:
        fault = str(error)
    except (EOFError, OSError):
        pass
    finally:
        if child:
            child.connection.close()
            terminate([child.process])
        task.error = fault
        task.ended.set()


def _result_of(task: WebTask, child: TaskProcess) -> object:
    deadline = time.monotonic() + task.limit_seconds
    while not task.stop.is_set():
        if time.monotonic() > deadline:
            limit = clock.format_duration(task.limit_seconds)
            raise BylgjaError(f"The task was stopped at its time limit of {limit}.")
        if child.connection.poll(_POLL_SECONDS):
            if not isinstance(message := child.receive(), TaskProgress):
                return message
            task.progress = message.value
    raise BylgjaError("The task was stopped before it had finished.")
