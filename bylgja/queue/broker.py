"""The Redis server, which carries the messages that wake workers and lists the live ones.

The work itself is in the database, so a lost or duplicated message does no harm.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from bylgja.config.workspace import Workspace
from bylgja.model.errors import BylgjaError, MissingExtraError, UsageError

if TYPE_CHECKING:
    from redis import Redis

SETTING = "BYLGJA_BROKER"
TASK = "bylgja.run_next"

_TIMEOUT_SECONDS = 4
_WORKER_KEY = "bylgja:worker:"
_WORKER_REMEMBERED_SECONDS = 30
_DEFAULT_PORT = 6379
# The options of a rediss:// URL, as redis-py and Celery spell them.
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_TLS_MODES = {"required": True, "cert_required": True, "none": False, "cert_none": False}


class BrokerError(BylgjaError):
    """Redis does not answer, or refuses the connection."""


def is_queueing(workspace: Workspace) -> bool:
    return workspace.setting(SETTING) is not None


@dataclass(frozen=True)
class BrokerTls:
    files: tuple[tuple[str, Path], ...]  # each with the name of its option
    is_verified: bool

    def options(self) -> dict[str, Any]:
        """Return the arguments for redis-py. Without them, Celery would accept any certificate."""
        import ssl

        return {name: str(path) for name, path in self.files} | {
            "ssl_cert_reqs": ssl.CERT_REQUIRED if self.is_verified else ssl.CERT_NONE,
            "ssl_check_hostname": self.is_verified,
        }


@dataclass(frozen=True)
class Broker:
    """The address of Redis. No connection is made until a method needs one."""

    place: str  # HOST:PORT/NUMBER
    user: str = ""
    password: str = field(default="", repr=False)
    tls: BrokerTls | None = None

    @classmethod
    def of(cls, workspace: Workspace) -> "Broker":
        if not (url := workspace.setting(SETTING)):
            raise UsageError(
                f"{SETTING} is not set. Put the URL of a Redis server in {workspace.env_file}, "
                f"as in {SETTING}=redis://localhost:6379/0"
            )
        broker = _parse(url, workspace.home)
        for name, path in broker.tls.files if broker.tls else ():
            if not (os.access(path, os.R_OK) and path.is_file()):
                raise UsageError(f"{name} in {SETTING} is {path}, which is no readable file.")
        if not (find_spec("celery") and find_spec("redis")):
            raise MissingExtraError("queue", "The queue")
        return broker

    @property
    def shown(self) -> str:
        return f"{self._scheme}://{self.place}"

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
            broker_use_ssl=self.tls and self.tls.options(),
            broker_transport_options={
                "socket_timeout": _TIMEOUT_SECONDS,
                "socket_connect_timeout": _TIMEOUT_SECONDS,
                "max_retries": 0,
            },
            task_default_queue="bylgja",
            task_serializer="json",
            accept_content=["json"],
            task_ignore_result=True,
        )
        return app

    @property
    def _scheme(self) -> str:
        return "rediss" if self.tls else "redis"

    @property
    def _url(self) -> str:
        login = f"{quote(self.user, safe='')}:{quote(self.password, safe='')}@"
        return f"{self._scheme}://{login if self.user or self.password else ''}{self.place}"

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
                **(self.tls.options() if self.tls else {}),
            ) as client:
                yield client
        except Exception as error:  # of redis, kombu or the socket, which share no other base
            cause = self.masked(str(error)).rstrip(".")
            raise BrokerError(
                f"Redis at {self.shown} cannot be used: {cause}. {self._advice(cause)}"
            ) from None

    def _advice(self, cause: str) -> str:
        if "CERTIFICATE_VERIFY_FAILED" in cause:
            return (
                f"{SETTING} must name the host that the certificate is for. If its authority is "
                "your own, add ?ssl_ca_certs=FILE."
            )
        advice = f"Check that it is running, and the address and password in {SETTING}."
        if self.tls:
            return f"{advice} If it asks for a certificate, add ssl_certfile and ssl_keyfile."
        return f"{advice} If it uses TLS, write rediss://."


@cache  # so that a schedule's loop keeps one Celery application
def _parse(url: str, home: Path) -> Broker:
    """Raise UsageError without quoting the URL: a malformed one may have its password anywhere."""
    fault = UsageError(
        f"{SETTING} is not a Redis URL that can be read. Write redis://:PASSWORD@HOST:PORT/0, and "
        "in the password write @ as %40, / as %2F, ? as %3F, # as %23 and % as %25. For TLS write "
        f"rediss://. Only that takes options: {', '.join(_TLS_FILES)}, and ssl_cert_reqs, which is "
        "required or none."
    )
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port or _DEFAULT_PORT
    except ValueError:
        raise fault from None
    number = parts.path.strip("/") or "0"
    is_plain = number.isascii() and number.isdecimal() and not parts.fragment
    options = dict(parse_qsl(parts.query, keep_blank_values=True))
    is_verified = _TLS_MODES.get(options.pop("ssl_cert_reqs", "required").lower())
    if not (host and is_plain) or is_verified is None or options.keys() - set(_TLS_FILES):
        raise fault
    tls = None
    if parts.scheme == "rediss":
        tls = BrokerTls(tuple((name, home / path) for name, path in options.items()), is_verified)
    elif parts.scheme != "redis" or parts.query:
        raise fault
    place = f"[{host}]:{port}/{number}" if ":" in host else f"{host}:{port}/{number}"
    return Broker(place, unquote(parts.username or ""), unquote(parts.password or ""), tls)
