"""Spaces the requests to each host, across all processes of the workspace.

A turn is taken only when it is due, never booked ahead, so a killed process leaves no queue behind.
"""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from bylgja.config.source import RequestOptions
from bylgja.fetch.deadlines import Watch
from bylgja.model.fetching import PaceBook

LONGEST_WAIT_SECONDS = 120
LONGEST_HOLD_SECONDS = 3600
_FIRST_SLOW_GAP_SECONDS = 0.2
_LONGEST_SLOW_GAP_SECONDS = {429: 30.0, 503: 1.0}  # a 503 is often about one page, not about us
_NEGLIGIBLE_SECONDS = 0.01
_RECOVERY_PER_ANSWER = 0.9
_HALF_LIFE_SECONDS = 1800
_GLANCE_SECONDS = 0.25


class Pace(NamedTuple):
    """What is remembered of a host. Times are Unix times."""

    asked_at: float = 0
    next_at: float = 0
    held_until: float = 0  # by Retry-After
    slowed_at: float = 0
    slow_gap_seconds: float = 0
    crawl_delay_seconds: float = 0

    def on_clock(self, now: float) -> "Pace":
        """If the clock was set back, move the times with it, so that no wait grows."""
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
        self, now: float, sent_at: float, gap_seconds: float, status: int, asked: float | None
    ) -> "Pace":
        """After a 429 or 503 whose Retry-After `asked` for so many seconds."""
        gap = self.slow_gap_at(now)
        if sent_at >= self.slowed_at:  # requests that were already in flight are one complaint
            ceiling = _LONGEST_SLOW_GAP_SECONDS[429 if asked is not None else status]
            ceiling = ceiling if asked is None else min(ceiling, max(asked, 1))
            doubled = max(2 * gap, _FIRST_SLOW_GAP_SECONDS)
            gap = max(gap, 2 * gap_seconds, min(doubled, ceiling))
        return self._replace(
            next_at=max(self.next_at, now + gap),
            held_until=max(self.held_until, now + min(asked or 0, LONGEST_HOLD_SECONDS)),
            slowed_at=now,
            slow_gap_seconds=gap,
        )

    def recovered(self) -> "Pace":
        return self._replace(slow_gap_seconds=self.slow_gap_seconds * _RECOVERY_PER_ANSWER)


@dataclass
class _Host:
    line: threading.Lock = field(default_factory=threading.Lock)  # one thread asks, the rest queue
    free_until: float = 0  # with no pace to keep, the book is read only now and then
    is_slowed: bool = False


class Pacer:
    def __init__(self, options: RequestOptions, book: PaceBook, watch: Watch) -> None:
        self._gap_seconds = 1 / options.rate_limit if options.rate_limit else 0
        self._obeys_robots = options.robots
        self._book = book
        self._watch = watch
        self._hosts: dict[str, _Host] = {}

    def wait_turn(self, server: str) -> float | None:
        """Returns when a request may go; or at once, with the seconds left of a long hold."""
        host = self._host(server)
        if time.monotonic() < host.free_until:
            return None
        with host.line:
            while True:
                self._watch.check()
                wait_seconds, hold_seconds = self._claim(server, host)
                if hold_seconds > LONGEST_WAIT_SECONDS:
                    return hold_seconds
                if wait_seconds <= 0:
                    return None
                self._watch.sleep(wait_seconds)

    def slow_down(self, server: str, sent_at: float, status: int, asked: float | None) -> None:
        self._update(
            server, lambda pace, now: pace.slowed(now, sent_at, self._gap(pace), status, asked)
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

    def _claim(self, server: str, host: _Host) -> tuple[float, float]:
        """Take the turn if it is due. Gives the seconds until it is, and those of any hold."""
        wait_seconds = hold_seconds = 0.0

        def change(pace: Pace, now: float) -> Pace:
            nonlocal wait_seconds, hold_seconds
            gap = self._gap(pace)
            host.is_slowed = pace.slow_gap_at(now) > 0
            is_paced = gap > 0 or host.is_slowed
            hold_seconds = pace.held_until - now
            wait_seconds = max(hold_seconds, pace.next_at - now if is_paced else 0)
            if wait_seconds > 0:
                return pace
            if not is_paced:
                host.free_until = time.monotonic() + _GLANCE_SECONDS
                return pace._replace(asked_at=now, slow_gap_seconds=0)
            return pace.claimed(now, gap)

        self._update(server, change)
        return wait_seconds, hold_seconds

    def _gap(self, pace: Pace) -> float:
        return max(self._gap_seconds, pace.crawl_delay_seconds if self._obeys_robots else 0)

    def _host(self, server: str) -> _Host:
        return self._hosts.get(server) or self._hosts.setdefault(server, _Host())

    def _update(self, server: str, change: Callable[[Pace, float], Pace]) -> None:
        def on_figures(figures: Mapping[str, float]) -> Mapping[str, float]:
            now = time.time()
            pace = Pace(*(figures.get(name, 0) for name in Pace._fields))
            return change(pace.on_clock(now), now)._asdict()

        self._book.update(server, on_figures)
