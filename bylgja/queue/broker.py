"""The Redis server, which carries the messages that wake workers and lists the live ones.

The work itself is in the database, so a lost or duplicated message does no harm.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote, urlsplit

from bylgja.config.workspace import Workspace
from bylgja.model.errors import BylgjaError, MissingExtraError, UsageError

if TYPE_CHECKING:
    from redis import Redis

SETTING = "BYLGJA_BROKER"
TASK = "bylgja.run_next"

_TIMEOUT_SECONDS = 4
_WORKER_KEY = "bylgja:worker:"
_WORKER_REMEMBERED_SECONDS = 30
_VISIBILITY_SECONDS = 3600
_DEFAULT_PORT = 6379


class BrokerError(BylgjaError):
    """Redis does not answer, or refuses the connection."""


def is_queueing(workspace: Workspace) -> bool:
    return workspace.setting(SETTING) is not None


@dataclass(frozen=True)
class Broker:
    """The address of Redis. No connection is made until a method needs one."""

    place: str  # HOST:PORT/NUMBER
    user: str = ""
    password: str = field(default="", repr=False)

    @classmethod
    def of(cls, workspace: Workspace) -> "Broker":
        if not (url := workspace.setting(SETTING)):
            raise UsageError(
                f"{SETTING} is not set. Put the URL of a Redis server in {workspace.env_file}, "
                f"as in {SETTING}=redis://localhost:6379/0"
            )
        broker = _parse(url)
        if not (find_spec("celery") and find_spec("redis")):
            raise MissingExtraError("queue", "The queue")
        return broker

    @property
    def shown(self) -> str:
        return f"redis://{self.place}"

    def masked(self, text: str) -> str:
        for secret in filter(None, (quote(self.password, safe=""), self.password)):
            text = text.replace(secret, "***")
        return text

    def workers(self) -> list[str]:
        """Return the names of the workers that announced themselves in the last 30 seconds."""
        with self._client() as client:
            keys = set(client.scan_iter(f"{_WORKER_KEY}*", count=1000))
        return sorted(key.decode(errors="replace").removeprefix(_WORKER_KEY) for key in keys)

    def announce(self, worker: str) -> None:
        with self._client() as client:
            client.set(_WORKER_KEY + worker, "", ex=_WORKER_REMEMBERED_SECONDS)

    def withdraw(self, worker: str) -> None:
        with self._client() as client:
            client.delete(_WORKER_KEY + worker)

    def wake(self, count: int) -> None:
        """Ask `count` workers to look for a run. With 0, only check that Redis answers."""
        with self._client() as client:
            client.ping()
            for _ in range(count):
                self.app.send_task(TASK, retry=False, ignore_result=True)

    @cached_property
    def app(self) -> Any:
        """The Celery application. A worker registers the task on it."""
        from celery import Celery

        app = Celery("bylgja", fixups=[])
        app.conf.update(
            # Unlike `broker_url`, these are not overridden by CELERY_BROKER_URL.
            broker_read_url=self._url,
            broker_write_url=self._url,
            broker_transport_options={
                "socket_timeout": _TIMEOUT_SECONDS,
                "socket_connect_timeout": _TIMEOUT_SECONDS,
                "visibility_timeout": _VISIBILITY_SECONDS,
                "max_retries": 0,
            },
            task_default_queue="bylgja",
            task_serializer="json",
            accept_content=["json"],
            task_ignore_result=True,
        )
        return app

    @property
    def _url(self) -> str:
        login = f"{quote(self.user, safe='')}:{quote(self.password, safe='')}@"
        return f"redis://{login if self.user or self.password else ''}{self.place}"

    @contextmanager
    def _client(self) -> Iterator["Redis"]:
        from redis import Redis
        from redis.backoff import NoBackoff
        from redis.retry import Retry

        try:
            with Redis.from_url(
                self._url,
                socket_timeout=_TIMEOUT_SECONDS,
                socket_connect_timeout=_TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 0),
            ) as client:
                yield client
        except Exception as error:  # of redis, kombu or the socket, which share no other base
            cause = self.masked(str(error)).rstrip(".")
            raise BrokerError(
                f"Redis at {self.shown} cannot be used: {cause}. Check that it is running, and "
                f"the address and password in {SETTING}."
            ) from None


@cache  # so that a schedule's loop keeps one Celery application
def _parse(url: str) -> Broker:
    """Raise UsageError without quoting the URL: a malformed one may have its password anywhere."""
    fault = UsageError(
        f"{SETTING} is not a Redis URL that can be read. Write redis://:PASSWORD@HOST:PORT/0, with "
        "no options, and in the password write @ as %40, / as %2F, ? as %3F, # as %23 and % as %25."
    )
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port or _DEFAULT_PORT
    except ValueError:
        raise fault from None
    number = parts.path.strip("/") or "0"
    is_plain = number.isascii() and number.isdecimal() and not (parts.query or parts.fragment)
    if parts.scheme != "redis" or not host or not is_plain:
        raise fault
    place = f"[{host}]:{port}/{number}" if ":" in host else f"{host}:{port}/{number}"
    return Broker(place, unquote(parts.username or ""), unquote(parts.password or ""))
