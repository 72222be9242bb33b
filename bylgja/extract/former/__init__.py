"""Reads pages as release 1.0.0 did, to tell a corrected reading from a change on the site.

Nothing that is read in this way is stored. Each rule that has changed since that release asks
`is_reading_formerly`, and the modules here hold the rules that it has replaced.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_IS_FORMER = ContextVar("is_former", default=False)

is_reading_formerly = _IS_FORMER.get


@contextmanager
def reading_formerly() -> Iterator[None]:
    """Within this, the current thread reads pages by the rules of 1.0.0."""
    token = _IS_FORMER.set(True)
    try:
        yield
    finally:
        _IS_FORMER.reset(token)
