"""Spaces the requests to each host, across all processes of the workspace.

A process claims a turn only when it is due, so a killed process leaves no reserved turns behind.
"""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from bylgja.config.source import RequestOptions
from bylgja.fetch.deadlines import Deadlines
from bylgja.model.fetching import PaceStore

MAX_WAIT_SECONDS = 120
MAX_HOLD_SECONDS = 3600
_FIRST_SLOW_GAP_SECONDS = 0.2
_MAX_SLOW_GAP_SECONDS = {429: 30.0, 503: 1.0}  # a 503 is often about one page, not about us
_NEGLIGIBLE_SECONDS = 0.01
_RECOVERY_PER_ANSWER = 0.9
_HALF_LIFE_SECONDS = 1800
_RECHECK_SECONDS = 0.25


class Pace(NamedTuple):
    """The stored pace of one host. Times are Unix times, and the field names are stored too."""

    asked_at: float = 0
    next_at: float = 0
    held_until: float = 0  # by Retry-After
    slowed_at: float = 0
    slow_gap_seconds: float = 0
    crawl_delay_seconds: float = 0
    held_status: float = 0  # 429 or 503: why it is held

    def on_clock(self, now: float) -> "Pace":
        """Shift the times if the clock has been set back, so that no wait becomes longer."""
        ahead = max(self.asked_at, self.slowed_at) - now
        if ahead <= 1:
            return self
        times = ("asked_at", "next_at", "held_until", "slowed_at")
        return self._replace(**{name: max(0, getattr(self, name) - ahead) for name in times})

    def slow_gap_at(self, now: float) -> float:
        age = max(0, now - max(self.asked_at, self.slowed_at))
        gap: float = self.slow_gap_seconds * 0.5 ** (age / _HALF_LIFE_SECONDS)
        return gap if gap > _NEGLIGIBLE_SECONDS else 0

    def claimed(self, now: float, gap_seconds: float) -> "Pace":
        slow = self.slow_gap_at(now)
        next_at = now + max(gap_seconds, slow)
        return self._replace(asked_at=now, next_at=next_at, slow_gap_seconds=slow)

    def slowed(
        self, now: float, sent_at: float, gap_seconds: float, status: int, retry_after: float | None
    ) -> "Pace":
        """Return the pace after a 429 or 503. `retry_after` is in seconds, if there was one."""
        gap = self.slow_gap_at(now)
        if sent_at >= self.slowed_at:  # requests that were in flight together count once
            ceiling = _MAX_SLOW_GAP_SECONDS[429 if retry_after is not None else status]
            ceiling = ceiling if retry_after is None else min(ceiling, max(retry_after, 1))
            doubled = max(2 * gap, _FIRST_SLOW_GAP_SECONDS)
            gap = max(gap, 2 * gap_seconds, min(doubled, ceiling))
        held_until = now + min(retry_after or 0, MAX_HOLD_SECONDS)
        return self._replace(
            next_at=max(self.next_at, now + gap),
            held_until=max(self.held_until, held_until),
            held_status=status if held_until > self.held_until else self.held_status,
            slowed_at=now,
            slow_gap_seconds=gap,
        )

    def recovered(self) -> "Pace":
        return self._replace(slow_gap_seconds=self.slow_gap_seconds * _RECOVERY_PER_ANSWER)


@dataclass
class _HostState:
    lock: threading.Lock = field(default_factory=threading.Lock)  # threads queue here for a turn
    free_until: float = 0  # without a limit, the stored pace is read only now and then
    is_slowed: bool = False
    is_unavailable: bool = False


class Pacer:
    def __init__(self, options: RequestOptions, store: PaceStore, deadlines: Deadlines) -> None:
        self._gap_seconds = 1 / options.rate_limit if options.rate_limit else 0
        self._obeys_robots = options.robots
        self._store = store
        self._deadlines = deadlines
        self._hosts: dict[str, _HostState] = {}

    def wait_turn(self, server: str) -> float | None:
        """Wait until a request may be sent, or return the seconds left of a long Retry-After."""
        host = self._host(server)
        if time.monotonic() < host.free_until:
            return None
        with host.lock:
            while True:
                self._deadlines.raise_if_stopped()
                wait_seconds, hold_seconds = self._claim(server, host)
                if hold_seconds > MAX_WAIT_SECONDS:
                    return hold_seconds
                if wait_seconds <= 0:
                    return None
                self._deadlines.sleep(wait_seconds)

    def is_unavailable(self, server: str) -> bool:
        """Whether the hold that `wait_turn` reported is for an outage, and not for a rate limit."""
        return self._host(server).is_unavailable

    def slow_down(
        self, server: str, sent_at: float, status: int, retry_after: float | None
    ) -> None:
        self._update(
            server,
            lambda pace, now: pace.slowed(now, sent_at, self._gap(pace), status, retry_after),
        )
        self._host(server).free_until = 0

    def recover(self, server: str) -> None:
        if self._host(server).is_slowed:
            self._update(server, lambda pace, _: pace.recovered())

    def set_crawl_delay(self, server: str, seconds: float) -> None:
        def change(pace: Pace, _: float) -> Pace:
            earliest = pace.asked_at + seconds
            if seconds < pace.crawl_delay_seconds:  # the turn just taken used the old one
                next_at = max(
                    earliest, pace.asked_at + max(self._gap_seconds, pace.slow_gap_seconds)
                )
            else:
                next_at = max(earliest, pace.next_at)
            return pace._replace(crawl_delay_seconds=seconds, next_at=next_at)

        self._update(server, change)
        self._host(server).free_until = 0

    def _claim(self, server: str, host: _HostState) -> tuple[float, float]:
        """Claim the turn if it is due. Return the seconds to wait, and those of any Retry-After."""
        wait_seconds = hold_seconds = 0.0

        def change(pace: Pace, now: float) -> Pace:
            nonlocal wait_seconds, hold_seconds
            gap = self._gap(pace)
            host.is_slowed = pace.slow_gap_at(now) > 0
            host.is_unavailable = pace.held_status == 503
            is_paced = gap > 0 or host.is_slowed
            hold_seconds = pace.held_until - now
            wait_seconds = max(hold_seconds, pace.next_at - now if is_paced else 0)
            if wait_seconds > 0:
                return pace
            if not is_paced:
                host.free_until = time.monotonic() + _RECHECK_SECONDS
                return pace._replace(asked_at=now, slow_gap_seconds=0)
            return pace.claimed(now, gap)

        self._update(server, change)
        return wait_seconds, hold_seconds

    def _gap(self, pace: Pace) -> float:
        return max(self._gap_seconds, pace.crawl_delay_seconds if self._obeys_robots else 0)

    def _host(self, server: str) -> _HostState:
        return self._hosts.get(server) or self._hosts.setdefault(server, _HostState())

    def _update(self, server: str, change: Callable[[Pace, float], Pace]) -> None:
        def apply(stored: Mapping[str, float]) -> Mapping[str, float]:
            now = time.time()
            pace = Pace(*(stored.get(name, 0) for name in Pace._fields))
            return change(pace.on_clock(now), now)._asdict()

        self._store.update(server, apply)
