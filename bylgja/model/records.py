"""Records, and the events that tell their history.

What is made for every page is a named tuple, which costs a fraction of a frozen dataclass.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple, TypeAlias

from bylgja.model.fetching import Validators

Value: TypeAlias = str | int | float | bool | list["Value"] | dict[str, "Value"] | None
Values: TypeAlias = Mapping[str, Value]
ChangeKind = Literal["added", "changed", "removed", "returned"]


def is_filled(value: Value) -> bool:
    """Null, blank text and empty lists or objects are not filled; 0 and false are."""
    if isinstance(value, str):
        return bool(value.strip())
    return value is not None and value != [] and value != {}


class Record(NamedTuple):
    source: str
    key: str
    vertical: str | None
    url: str  # its canonical link, or the listing page for a box with no link
    values: Values
    first_seen_at: datetime
    changed_at: datetime
    crawled_at: datetime | None = None  # None while only a shallow run has seen it
    removed_at: datetime | None = None
    # The rest is what the next run needs to know, and is not shown to users.
    filled: frozenset[str] = frozenset()  # fields that were filled before any `default`
    from_detail: frozenset[str] = frozenset()  # listing fields that a detail value won over
    key_spec: str = ""  # the rule that made `key`
    has_page: bool = False  # `url` is a page of its own, which can be asked for
    is_public: bool = False  # it was listed on a public address
    validators: Validators = Validators()
    signal: str = ""  # a digest of its listing entry when it was last crawled
    fingerprint: str = ""  # a digest of the extraction config that made `values`
    times_unlisted: int = 0  # complete runs in a row that did not list it
    id: int | None = None  # None until it is stored


class Change(NamedTuple):
    at: datetime
    run_id: str
    source: str
    key: str
    url: str
    kind: ChangeKind
    fields: Mapping[str, tuple[Value, Value]]  # name: (old, new)
    id: int | None = None


class Write(NamedTuple):
    """A record to store, with the event that goes into the same transaction."""

    old: Record | None
    new: Record
    change: Change | None = None


@dataclass(frozen=True, slots=True)
class Tally:
    """A source's stored records, counted. `crawled` and `filled` count live records."""

    live: int = 0
    removed: int = 0
    crawled: int = 0
    filled: Mapping[str, int] = field(default_factory=dict)
