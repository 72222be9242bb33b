"""What differs between the databases: each brings these parts, and the store does the rest."""

from typing import TYPE_CHECKING, Protocol, Self

from bylgja.store.database import Database

if TYPE_CHECKING:
    from bylgja.model.fetching import PaceBook
    from bylgja.store.checking import Checker
    from bylgja.store.search.indexing import WordIndex
    from bylgja.store.views import Views

UNKNOWN_HOLDER = "another process"


class Lock(Protocol):
    def release(self) -> None: ...

    def __enter__(self) -> Self: ...

    def __exit__(self, *_: object) -> None: ...


class Locks(Protocol):
    """A lock ends with its process. Use it only while the store is open."""

    def acquire(self, name: str, holder: str) -> Lock | None:
        """Take the lock without waiting; None if it is held. `holder` is what others are told."""

    def holder(self, name: str) -> str | None:
        """Who holds the lock; None if it is free."""

    def is_held(self, name: str) -> bool: ...

    def held(self) -> list[str]:
        """The names of the locks that are held."""


class Engine(Protocol):
    """Its methods import their part, so that a command loads only what it uses."""

    @property
    def db(self) -> Database: ...

    @property
    def locks(self) -> Locks: ...

    def words(self) -> "WordIndex": ...

    def views(self) -> "Views": ...

    def checker(self) -> "Checker": ...

    def pace(self) -> "PaceBook": ...
