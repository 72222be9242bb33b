"""The guard's rules: which losses are let through, and which are held."""

from collections import Counter
from dataclasses import dataclass

from bylgja.crawl.job import Job
from bylgja.model.health import USUAL_SHARE
from bylgja.model.records import Record, Tally

_FEWEST_REMOVALS_HELD = 3


@dataclass(frozen=True, slots=True)
class Loss:
    """The usual fields that one page lacks."""

    fields: frozenset[str]
    is_severe: bool  # It lacks most of them, as a block page does.
    looks_blocked: bool = False


@dataclass(frozen=True, slots=True)
class Guard:
    usual: frozenset[str]  # The fields that most stored records have filled.
    page_fields: frozenset[str]  # The fields that only a record's own page can fill.
    max_loss: float

    @classmethod
    def for_run(cls, job: Job, tally: Tally) -> "Guard | None":
        """Return the guard for the stored records, or None if `--accept` turns it off."""
        if job.run_request.accept:
            return None
        source = job.source
        page_fields = frozenset(source.field_names).difference(source.listing_names)

        def share(name: str) -> float:
            # Records that only a shallow run has seen say nothing about a page's fields.
            among = tally.crawled if name in page_fields else tally.live
            # Counting the records that lost the field keeps a gradual loss from becoming usual.
            return (tally.filled.get(name, 0) + tally.lost.get(name, 0)) / among if among else 0

        usual = frozenset(name for name in source.field_names if share(name) >= USUAL_SHARE)
        usual -= source.optional_names
        return cls(
            usual & page_fields if job.is_library else usual, page_fields, source.health.max_loss
        )

    def loss(self, old: Record | None, new: Record) -> Loss | None:
        expected = self.usual & old.filled if old else self.usual
        if new.crawled_at is None:
            expected -= self.page_fields
        lacking = expected - new.filled
        if not lacking:
            return None
        # Listing values survive a block page, so the page's own fields are also judged alone.
        on_page = expected & self.page_fields
        is_severe = 2 * len(lacking) > len(expected) or (
            len(on_page) > 1 and _is_severe(on_page, lacking, old, new)
        )
        return Loss(lacking, is_severe)

    def with_losses(self, old: Record | None, new: Record) -> Record:
        """Return `new` with the usual fields that it has lost, in this run or in earlier ones."""
        if old is None or (old.filled is new.filled and old.lost is new.lost):
            return new
        earlier = old.lost if old.fingerprint == new.fingerprint else frozenset()
        lost = (self.usual & (old.filled | earlier)) - new.filled
        return new if lost == new.lost else new._replace(lost=lost)

    def doubtful_fields(self, old: Record | None, new: Record) -> frozenset[str]:
        """Return the fields that count as lost if the page also looks like a block page.

        For a known record, these are its page's fields if every one of them has changed. With
        nothing to compare, they are the empty fields if those are half or more, or the only field.
        """
        if old and (names := self.page_fields & old.filled):
            return names if _all_differ(names, old, new) else frozenset()
        empty = self.page_fields - new.filled
        if len(self.page_fields) == 1:
            return self.page_fields
        return empty if 2 * len(empty) >= len(self.page_fields) else frozenset()

    def widespread(self, lacking: Counter[str], pages: int) -> set[str]:
        """Return the fields that too many of a run's pages lack."""
        return {name for name, count in lacking.items() if count > self.max_loss * pages}

    def holds_removal(self, removing: int, among: int) -> bool:
        return removing >= _FEWEST_REMOVALS_HELD and removing > self.max_loss * among


def unproven_fields(job: Job, tally: Tally) -> list[str]:
    """Return the fields that this run reads, and that no stored record has a value in."""
    source = job.source
    if source.transform:  # It may rename or drop any field.
        return []
    read = set(source.page_names if job.is_library else source.field_names)
    if job.run_request.mode == "shallow":
        read &= set(source.listing_names) - source.download_names
    if tally.crawled:  # After the first run, a field that is rarely there needs no reminder.
        read -= source.optional_names
    return [name for name in source.field_names if name in read and not tally.filled.get(name)]


def _is_severe(
    expected: frozenset[str], lacking: frozenset[str], old: Record | None, new: Record
) -> bool:
    """Return whether most fields are lacking, or half are and all the others have changed.

    The second case is a block page whose heading, such as "Access denied", fills the title.
    """
    kept = expected - lacking
    if 2 * len(kept) != len(expected):
        return 2 * len(kept) < len(expected)
    return _all_differ(kept, old, new)


def _all_differ(names: frozenset[str], old: Record | None, new: Record) -> bool:
    return old is not None and all(old.values.get(name) != new.values.get(name) for name in names)
