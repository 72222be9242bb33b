"""The guard's rules: which losses are let through, and which are held."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from bylgja.config.source import Source
from bylgja.crawl.guard.parts import Part, parts_of, usual_parts
from bylgja.crawl.job import Job
from bylgja.extract.fields.provenance.forms import is_money_name, is_off_offer
from bylgja.model.health import USUAL_SHARE
from bylgja.model.paths import field_of
from bylgja.model.records import Record, Tally

_FEWEST_REMOVALS_HELD = 3
_OF_AN_OFFER = ("price", "regular_price", "currency")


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
    lists: frozenset[str] = frozenset()  # The lists of objects, which may rightly be empty.
    parts: tuple[Part, ...] = ()  # The nested fields that are usual.
    # For each of those, the share of the records that have an object to hold it.
    shares: Mapping[str, float] = field(default_factory=dict)
    product_paths: Mapping[str, str] = field(default_factory=dict)  # see `product_fields`

    @classmethod
    def for_run(cls, job: Job, tally: Tally, sample: Sequence[Record] = ()) -> "Guard | None":
        """Return the guard for the stored records, or None if `--accept` turns it off."""
        if job.run_request.accept:
            return None
        source = job.source
        # A transform may store fields that the config does not name.
        names = frozenset(source.field_names).union(tally.filled if source.transform else ())
        page_fields = names.difference(source.listing_names)

        def share(name: str) -> float:
            # Records that only a shallow run has seen say nothing about a page's fields.
            among = tally.crawled if name in page_fields else tally.live
            # Counting the records that lost the field keeps a gradual loss from becoming usual.
            return (tally.filled.get(name, 0) + tally.lost.get(name, 0)) / among if among else 0

        usual = frozenset(name for name in names if share(name) >= USUAL_SHARE)
        usual -= source.optional_names
        parts = parts_of(source)
        shares = usual_parts(parts, sample)
        fields = (*source.listing_fields, *source.fields)
        return cls(
            usual & page_fields if job.is_library else usual,
            page_fields,
            source.health.max_loss,
            frozenset(each.name for each in fields if each.fields and each.multiple),
            tuple(part for part in parts if part.name in shares),
            shares,
            product_fields(source),
        )

    def loss(self, old: Record | None, new: Record) -> Loss | None:
        expected = self.usual & old.filled if old else self.usual
        if new.crawled_at is None:
            expected -= self.page_fields
        lacking = expected - new.filled - self._excused(new)
        emptied = frozenset(self._emptied_parts(old, new)) if self.parts else frozenset()
        if not lacking:
            return Loss(emptied, is_severe=False) if emptied else None
        is_severe = self._lacks_most(expected, lacking, old, new)
        if is_severe and lacking & self.lists:
            # Empty lists are no sign of a block page, unless all else on the page is new too.
            kept = (expected & self.page_fields) - lacking
            is_severe = bool(kept and _all_differ(kept, old, new)) or self._lacks_most(
                expected - self.lists, lacking - self.lists, old, new
            )
        return Loss(lacking | emptied, is_severe)

    def unpriced(self, new: Record) -> set[str]:
        """Return the usual prices that a record lacks, if it also says that it has sold out."""
        prices = set(filter(is_money_name, self.usual - new.filled))
        return prices if prices and any(map(is_off_offer, new.values.values())) else set()

    def _excused(self, new: Record) -> set[str]:
        """Return the fields that a product may lack because it has sold out."""
        paths = self.product_paths.items()
        stock = [new.values.get(name) for name, path in paths if path == "availability"]
        return {name for name, path in paths if path in _OF_AN_OFFER and "OutOfStock" in stock}

    def _emptied_parts(self, old: Record | None, new: Record) -> Iterator[str]:
        """Yield the usual nested fields that are empty in every object of the record."""
        for part in self.parts:
            was_empty = old is not None and part.is_empty_in(old)
            if part.is_empty_in(new) and not was_empty:
                yield part.name

    def _lacks_most(
        self, expected: frozenset[str], lacking: frozenset[str], old: Record | None, new: Record
    ) -> bool:
        # Listing values survive a block page, so the page's own fields are also judged alone.
        on_page = expected & self.page_fields
        return 2 * len(lacking) > len(expected) or (
            len(on_page) > 1 and _is_severe(on_page, lacking, old, new)
        )

    def with_losses(self, old: Record | None, new: Record) -> Record:
        """Return `new` with the usual fields that it has lost, in this run or in earlier ones."""
        if old is None or (old.filled is new.filled and old.lost is new.lost and not self.parts):
            return new
        earlier = old.lost if old.fingerprint == new.fingerprint else frozenset()
        lost = (self.usual & (old.filled | earlier)) - new.filled - self._excused(new)
        lost |= {
            part.name
            for part in self.parts
            if (part.name in earlier or part.filled(old)) and part.is_empty_in(new)
        }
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
        return {name for name, count in lacking.items() if count > self.most_lacking(name, pages)}

    def most_lacking(self, name: str, pages: int) -> float:
        """Return how many of so many pages may lack a field without a sign of a redesign."""
        return self.max_loss * pages * self.shares.get(name, 1)

    def page_field_of(self, name: str) -> str | None:
        """Return the field of the record's own page that has this name, or holds it."""
        return field_of(name, self.page_fields)

    def holds_removal(self, removing: int, among: int) -> bool:
        return removing >= _FEWEST_REMOVALS_HELD and removing > self.max_loss * among


def product_fields(source: Source) -> dict[str, str]:
    """Return the `path` of each field that has `"retrieve": "product"`, by the field's name."""
    return {each.name: each.path or "" for each in source.fields if each.retrieve == "product"}


def unproven_fields(job: Job, tally: Tally) -> list[str]:
    """Return the fields that this run reads, and that no stored record has a value in."""
    source = job.source
    if source.transform:  # It may rename or drop any field.
        return []
    read = set(source.page_names if job.is_library else source.field_names)
    if job.run_request.mode == "shallow":
        read &= set(source.listing_names) - source.download_names
    read -= source.optional_names.intersection(product_fields(source))  # They have no selector.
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
