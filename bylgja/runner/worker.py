"""The Celery worker. For each message, one of its processes takes the next queue entry."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from celery import bootsteps, signals
from celery.events.dispatcher import EventDispatcher
from celery.worker import state

from bylgja.config.workspace import Workspace
from bylgja.model.errors import BylgjaError
from bylgja.model.schedules import QueueEntry
from bylgja.queue.broker import TASK, Broker
from bylgja.runner.crawl import Service
from bylgja.runner.queue_work import count_ready, run_next
from bylgja.schedule.events import EventLog
from bylgja.store.store import database_name, open_store
from bylgja.system.signals import on_stop_signals, shutdown_on_signals

_POLL_SECONDS = 3.0
_TICK_SECONDS = 0.2
_STOP_SECONDS = 20.0  # well over what a run needs to end


@dataclass
class Worker:
    workspace: Workspace
    broker: Broker
    name: str
    slots: int
    log: EventLog
    services: Sequence[Service]
    _last_error: str | None = None

    def run(self) -> int:
        """Work until a signal comes, and return the exit code. Both servers must be up at first."""
        self.broker.wake(0)
        with open_store(self.workspace):
            pass
        try:
            return self._serve()
        finally:
            with suppress(BylgjaError):
                self.broker.withdraw(self.name)
            self.log("stopped", {})

    def _serve(self) -> int:
        app = self.broker.app
        app.conf.update(
            # Acknowledging a message after Redis has restarted would end the worker, so none is
            # kept during a run. A worker with no free process leaves the messages to the others.
            task_acks_late=False,
            worker_disable_prefetch=True,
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
        app.events.dispatcher_cls = _NoRetryDispatcher
        app.steps["consumer"].add(_repeating(self._on_connected, self._poll))
        _send_logs_to(lambda text: self.log("celery", {"detail": self.broker.masked(text)}))
        controller = app.WorkController(
            hostname=self.name,
            concurrency=self.slots,
            pool_cls="prefork",
            without_mingle=True,
            without_gossip=True,
        )
        with on_stop_signals(_stopper(controller, self.log)):
            controller.start()
        return int(controller.exitcode or 0)

    def _run_next(self) -> str:
        """Run the next entry in a process of the pool. Flower shows the text returned."""

        def on_start(entry: QueueEntry) -> None:
            self.log("start", {"source": entry.source, "schedule": entry.run_request.schedule})

        try:
            with shutdown_on_signals():  # a signal ends the run, not this process
                workspace = Workspace.at(self.workspace.home)
                run = run_next(workspace, self.name, on_start, self.services)
        except (BylgjaError, OSError) as error:
            self.log("error", {"detail": error})
            return f"error: {error}"
        if run is None:
            return "nothing to start"
        outcome = {"status": run.status, "cause": run.cause, "detail": run.detail}
        self.log("end", {"source": run.source, "run": run.run_id, **outcome})
        return f"{run.source}: {run.status}"

    def _on_connected(self) -> None:
        self._poll()
        places = {"broker": self.broker.shown, "database": database_name(self.workspace)}
        self.log("ready", {"worker": self.name, "concurrency": self.slots, **places})

    def _poll(self) -> None:
        """Send messages for due retries, lost entries and entries whose message was lost."""
        try:
            self.broker.announce(self.name)
            free = self.slots - len(state.reserved_requests)
            if free > 0 and (ready := count_ready(Workspace.at(self.workspace.home), free)):
                self.broker.wake(ready)
        except (BylgjaError, OSError) as error:
            if str(error) != self._last_error:
                self.log("error", {"detail": error})
            self._last_error = str(error)
        else:
            self._last_error = None


class _NoRetryDispatcher(EventDispatcher):  # type: ignore[misc]
    """Celery's dispatcher retries a heartbeat forever, which blocks the worker silently."""

    def send(self, type: str, **fields: Any) -> Any:
        return super().send(type, **fields | {"retry": False})


def _repeating(first: Callable[[], None], then: Callable[[], None]) -> type:
    """Return a step for Celery's consumer, which restarts it on each connection to Redis.

    It runs in the thread that forks the pool, so no process inherits an open store from it.
    """

    class Repeating(bootsteps.StartStopStep):  # type: ignore[misc]
        requires = ("celery.worker.consumer.tasks:Tasks",)
        timers: tuple[Any, ...] = ()

        def start(self, consumer: Any) -> None:
            # Kombu would put an unacknowledged message back through the connection that it has
            # just lost, and the error would end the worker. No run depends on its message.
            consumer.task_consumer.channel.qos.restore_at_shutdown = False
            first()
            self.timers = (
                consumer.timer.call_repeatedly(_POLL_SECONDS, then),
                # After a task, Celery's loop sleeps a second before it asks for the next.
                consumer.timer.call_repeatedly(_TICK_SECONDS, lambda: None),
            )

        def stop(self, consumer: Any) -> None:
            for timer in self.timers:
                timer.cancel()

    return Repeating


def _stopper(controller: Any, log: EventLog) -> Callable[[int], None]:
    """Return a signal handler that interrupts the runs, which Celery would wait for."""
    own_pid = os.getpid()

    def interrupt_runs() -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        # An idle process ignores SIGINT, and may still be given a task, so keep sending it.
        while time.monotonic() < deadline:
            with suppress(AttributeError, ProcessLookupError):  # before or after the pool's life
                for pid in controller.pool.info["processes"]:
                    os.kill(pid, signal.SIGINT)
            time.sleep(_TICK_SECONDS)
        # If Redis is silent, Celery's last messages time out one by one. The pool dies with us.
        log("stopped", {"detail": f"cut short after {_STOP_SECONDS:g} seconds"})
        os._exit(os.EX_OK)

    def stop(_number: int) -> None:
        if os.getpid() == own_pid and state.should_stop is None:
            state.should_stop = os.EX_OK
            threading.Thread(target=interrupt_runs, daemon=True).start()

    return stop


def _send_logs_to(say: Callable[[str], None]) -> None:
    """Replace Celery's logging with one line for each warning."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            error = record.exc_info[1] if record.exc_info else None
            text = f"{record.getMessage()} {error or ''}".partition("Traceback")[0]
            say(" ".join(text.split()).rstrip('" '))

    logging.basicConfig(level=logging.WARNING, handlers=[Handler()])
    signals.setup_logging.connect(lambda **_: None, weak=False)
