"""Tells a host that is down from one that has some bad pages, and leaves the first."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from bylgja.fetch.failures import Fault
from bylgja.fetch.transport import Call

_STRIKES_TO_DOUBT = 5
_STRIKES_BETWEEN_CHECKS = 20
_MOST_RATE_LIMITED = 5
_HOST_FAULTS = ("unreachable", "timeout", "rate_limited", "blocked")


@dataclass
class HostRecord:
    """How one host has fared in this run."""

    has_answered: bool = False
    _good_call: Call | None = None
    _strikes: int = 0  # failures since its last answer
    _rate_limited: int = 0
    _verdict: Fault | None = None
    _judging: threading.Lock = field(default_factory=threading.Lock)

    @property
    def is_in_doubt(self) -> bool:
        """So many failures in a row that retries are a waste."""
        return self._strikes >= _STRIKES_TO_DOUBT

    def verdict(self) -> Fault | None:
        """Why the run has left this host, if it has. Waits while that is being decided."""
        if self.is_in_doubt:
            with self._judging:
                return self._verdict
        return self._verdict

    def leave(self, why: Fault) -> None:
        self._verdict = self._verdict or why

    def answered(self, good_call: Call | None) -> None:
        """`good_call` gave a page, and may be repeated to see whether the host is still up."""
        self.has_answered = True
        self._strikes = self._rate_limited = 0
        self._good_call = good_call or self._good_call

    def failed(self, server: str, fault: Fault, still_works: Callable[[Call], bool]) -> None:
        if fault.kind not in _HOST_FAULTS:
            return
        with self._judging:
            self._strikes += 1
            self._rate_limited += fault.kind == "rate_limited"
            strikes = self._strikes
            if not self._verdict and self._is_down(fault, still_works):
                cause = f"left {server} for this run after {strikes} failures in a row"
                self.leave(replace(fault, cause=f"{cause}; the last: {fault.cause}"))

    def _is_down(self, fault: Fault, still_works: Callable[[Call], bool]) -> bool:
        if self._rate_limited >= _MOST_RATE_LIMITED:
            return True
        if self._good_call is None:
            # A status shows that something is there, and the first pages may be the bad ones.
            return self._strikes >= (_STRIKES_BETWEEN_CHECKS if fault.status else _STRIKES_TO_DOUBT)
        is_due = self._strikes % _STRIKES_BETWEEN_CHECKS == _STRIKES_TO_DOUBT
        return is_due and not still_works(self._good_call)
