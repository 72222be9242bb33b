"""Records, and the events in their history.

The values that are created for every page are named tuples, which are much cheaper to create than
frozen dataclasses.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple, TypeAlias

from bylgja.model.fetching import Validators

Value: TypeAlias = str | int | float | bool | list["Value"] | dict[str, "Value"] | None
Values: TypeAlias = Mapping[str, Value]
ChangeKind = Literal["added", "changed", "removed", "returned"]

DUE = "due"  # A `signal` that no listing entry has, so that the record's page is fetched again.

_TITLE_FIELDS = ("title", "name", "headline", "link_text")


def is_filled(value: Value) -> bool:
    """Null, blank text and empty lists or objects are not filled; 0 and false are."""
    if isinstance(value, str):
        return bool(value.strip())
    return value is not None and value != [] and value != {}


def title_in(values: Values) -> str | None:
    """Return a record's title or name, or else its first text."""
    fields = [name for name in values if not name.startswith("_")]
    named = (name for word in _TITLE_FIELDS for name in fields if name.lower() == word)
    texts = (values[name] for name in (*named, *fields))
    return next((text for text in texts if isinstance(text, str) and text.strip()), None)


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
    from_detail: frozenset[str] = frozenset()  # listing fields that the detail page overrode
    key_spec: str = ""  # the rule that made `key`
    has_page: bool = False  # `url` is the record's own page, which can be requested
    is_public: bool = False  # it was listed on a public address
    validators: Validators = Validators()
    signal: str = ""  # a digest of its listing entry when it was last crawled
    fingerprint: str = ""  # a digest of the extraction config that made `values`
    times_unlisted: int = 0  # complete runs in a row that did not list it
    provenance: Mapping[str, str] = {}  # where and in what form each value was found
    lost: frozenset[str] = frozenset()  # usual fields that it once had and no longer has
    # The URL at which its page was last read: "" if only its box was read, None if 1.0.0 read it.
    validators_url: str | None = None
    read_at: datetime | None = None  # when its page was last read in full, if it has validators
    id: int | None = None  # None until it is stored

    @property
    def is_former(self) -> bool:
        """Whether release 1.0.0 was the last to read its page or its box."""
        return self.validators_url is None


class Change(NamedTuple):
    at: datetime
    run_id: str
    source: str
    key: str
    url: str
    kind: ChangeKind
    fields: Mapping[str, tuple[Value, Value]]  # name: (old, new)
    id: int | None = None
    old_provenance: Mapping[str, str] = {}  # of those fields whose provenance changed too


class Write(NamedTuple):
    """A record to store, with the event that goes into the same transaction."""

    old: Record | None
    new: Record
    change: Change | None = None


@dataclass(frozen=True, slots=True)
class Tally:
    """The counts of a source's stored records. `crawled` and `filled` count only live records."""

    live: int = 0
    removed: int = 0
    crawled: int = 0
    filled: Mapping[str, int] = field(default_factory=dict)
    lost: Mapping[str, int] = field(default_factory=dict)
