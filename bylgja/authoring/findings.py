"""What `repair` works from and what it finds."""

from dataclasses import dataclass, field

from bylgja.authoring.jsontext import Edit
from bylgja.authoring.matches import Sample
from bylgja.extract.listing.boxes import Box
from bylgja.model.fetching import Page
from bylgja.model.records import Record, Values


@dataclass(frozen=True, slots=True)
class Case:
    """A stored record, and the page or box that shows it."""

    record: Record
    sample: Sample
    wanted: Values  # None for a field that was empty; without those that are not known
    page: Page | None = None  # if it has one to itself


@dataclass(frozen=True, slots=True)
class Mend:
    """A proposal. `reproduced` of `sampled` stored values or links come out again under it."""

    where: str
    old: Values
    new: Values
    edits: tuple[Edit, ...]
    names: tuple[str, ...] = ()  # the fields that it mends
    reproduced: int = 0
    sampled: int = 0


@dataclass(frozen=True, slots=True)
class Doubt:
    """Something that is broken, and why nothing is proposed for it."""

    where: str
    reason: str


@dataclass(slots=True)
class Findings:
    mends: list[Mend] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def edits(self) -> list[Edit]:
        return [edit for mend in self.mends for edit in mend.edits]


def case_of(record: Record, box: Box, page: Page | None = None) -> Case:
    wanted = {name: v if name in record.filled else None for name, v in record.values.items()}
    return Case(record, Sample(box, record.values), wanted, page)
