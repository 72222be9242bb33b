"""The Celery worker. Each message has one of its processes take the next entry of the queue."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from celery import bootsteps, signals
from celery.events.dispatcher import EventDispatcher
from celery.worker import state

from bylgja.config.workspace import Workspace
from bylgja.model.errors import BylgjaError
from bylgja.model.queue import QueueEntry
from bylgja.queue.broker import TASK, Broker
from bylgja.runner.queue_work import count_ready, run_next
from bylgja.store.store import database_name, open_store
from bylgja.system.shutdown import stop_on_signals
from bylgja.system.signals import on_stop_signals

Tell = Callable[[str, Mapping[str, object]], None]

_LOOK_SECONDS = 3.0
_TICK_SECONDS = 0.2
_STOP_SECONDS = 20.0  # well over what a run needs to end


def run_worker(workspace: Workspace, broker: Broker, name: str, slots: int, tell: Tell) -> int:
    """Work until a signal comes, and return the exit code. Both servers must be up at the start."""
    broker.wake(0)
    with open_store(workspace):
        pass
    worker = _Worker(workspace, broker, name, slots, tell)
    try:
        return worker.serve()
    finally:
        with suppress(BylgjaError):
            broker.withdraw(name)
        tell("stopped", {})


class _Worker:
    def __init__(
        self, workspace: Workspace, broker: Broker, name: str, slots: int, tell: Tell
    ) -> None:
        self._home, self._database = workspace.home, database_name(workspace)
        self._broker, self._name, self._slots, self._tell = broker, name, slots, tell
        self._last_error: str | None = None

    def serve(self) -> int:
        app = self._broker.app
        app.conf.update(
            # Together: a worker with no free process leaves the messages to the others.
            task_acks_late=True,
            worker_prefetch_multiplier=1,
            worker_cancel_long_running_tasks_on_connection_loss=False,
            worker_enable_prefetch_count_reduction=False,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            worker_send_task_events=True,  # for Flower
            worker_proc_alive_timeout=60,  # a loaded machine may be slow to start a process
        )

        def task() -> str:  # Celery takes neither a method nor a lambda
            return self._run_next()

        app.task(name=TASK, shared=False)(task)
        app.events.dispatcher_cls = _ImpatientDispatcher
        app.steps["consumer"].add(_repeating(self._on_connected, self._look))
        _send_logs_to(lambda text: self._tell("celery", {"detail": self._broker.masked(text)}))
        controller = app.WorkController(
            hostname=self._name,
            concurrency=self._slots,
            pool_cls="prefork",
            without_mingle=True,
            without_gossip=True,
        )
        with on_stop_signals(_stopper(controller, self._tell)):
            controller.start()
        return int(controller.exitcode or 0)

    def _run_next(self) -> str:
        """In a process of the pool. Flower shows what it returns."""

        def on_start(entry: QueueEntry) -> None:
            self._tell("start", {"source": entry.source, "schedule": entry.run_request.schedule})

        try:
            with stop_on_signals():  # which the crawl passes on to its run
                run = run_next(Workspace.at(self._home), self._name, on_start)
        except (BylgjaError, OSError) as error:
            self._tell("error", {"detail": error})
            return f"error: {error}"
        if run is None:
            return "nothing to start"
        outcome = {"status": run.status, "cause": run.cause, "detail": run.detail}
        self._tell("end", {"source": run.source, "run": run.run_id, **outcome})
        return f"{run.source}: {run.status}"

    def _on_connected(self) -> None:
        self._look()
        places = {"broker": self._broker.shown, "database": self._database}
        self._tell("ready", {"worker": self._name, "concurrency": self._slots, **places})

    def _look(self) -> None:
        """Send the messages that nobody else will: for retries, lost workers and lost messages."""
        try:
            self._broker.announce(self._name)
            free = self._slots - len(state.reserved_requests)
            if free > 0 and (ready := count_ready(Workspace.at(self._home), free)):
                self._broker.wake(ready)
        except (BylgjaError, OSError) as error:
            if str(error) != self._last_error:
                self._tell("error", {"detail": error})
            self._last_error = str(error)
        else:
            self._last_error = None


class _ImpatientDispatcher(EventDispatcher):  # type: ignore[misc]
    """Celery's own retries a heartbeat for ever, and meanwhile the worker does and says nothing."""

    def send(self, type: str, **fields: Any) -> Any:
        return super().send(type, **fields | {"retry": False})


def _repeating(first: Callable[[], None], then: Callable[[], None]) -> type:
    """A step of Celery's consumer, which starts it anew with each connection to Redis.

    It runs in the thread that forks the pool, so no process inherits an open store from it.
    """

    class Repeating(bootsteps.StartStopStep):  # type: ignore[misc]
        requires = ("celery.worker.consumer.tasks:Tasks",)
        timers: tuple[Any, ...] = ()

        def start(self, consumer: Any) -> None:
            first()
            self.timers = (
                consumer.timer.call_repeatedly(_LOOK_SECONDS, then),
                # After a task, Celery's loop sleeps a second before it asks for the next.
                consumer.timer.call_repeatedly(_TICK_SECONDS, lambda: None),
            )

        def stop(self, consumer: Any) -> None:
            for timer in self.timers:
                timer.cancel()

    return Repeating


def _stopper(controller: Any, tell: Tell) -> Callable[[int], None]:
    """Celery would wait for the runs, an hour if need be. They are ended, and queued again."""
    own_pid = os.getpid()

    def interrupt_runs() -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        # An idle process ignores SIGINT, and may yet be handed a task: so again and again.
        while time.monotonic() < deadline:
            with suppress(AttributeError, ProcessLookupError):  # before or after the pool's life
                for pid in controller.pool.info["processes"]:
                    os.kill(pid, signal.SIGINT)
            time.sleep(_TICK_SECONDS)
        # Celery's farewells to a silent Redis time out one by one. The pool dies with this process.
        tell("stopped", {"detail": f"cut short after {_STOP_SECONDS:g} seconds"})
        os._exit(os.EX_OK)

    def stop(_number: int) -> None:
        if os.getpid() == own_pid and state.should_stop is None:
            state.should_stop = os.EX_OK
            threading.Thread(target=interrupt_runs, daemon=True).start()

    return stop


def _send_logs_to(say: Callable[[str], None]) -> None:
    """Celery's warnings, a line each, in place of its own logging."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            error = record.exc_info[1] if record.exc_info else None
            text = f"{record.getMessage()} {error or ''}".partition("Traceback")[0]
            say(" ".join(text.split()).rstrip('" '))

    logging.basicConfig(level=logging.WARNING, handlers=[Handler()])
    signals.setup_logging.connect(lambda **_: None, weak=False)
