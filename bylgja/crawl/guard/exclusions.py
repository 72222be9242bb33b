"""Decides what becomes of the stored records that the filter or the transform now leaves out."""

import shlex
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bylgja.crawl.job import Job
from bylgja.crawl.stats import RunStats
from bylgja.crawl.visits import Completion, Visit
from bylgja.crawl.writer import Writer
from bylgja.model.records import Record
from bylgja.model.text import count_of
from bylgja.store.scratch import ScratchList

if TYPE_CHECKING:
    from bylgja.crawl.further.left_out import LeftOutItems

_FEWEST_LOSSES = 3


@dataclass(frozen=True, slots=True)
class _Excluded:
    record_id: int
    empty: frozenset[str]  # The empty fields for which it failed the filter.
    lost: frozenset[str]  # Those of them that it had.
    completion: Completion | None  # Of the transform that has made other records of its item.


class Exclusions:
    """Such a record is removed, unless it failed only because a field can no longer be read."""

    def __init__(
        self, job: Job, writer: Writer, stats: RunStats, left_out: "LeftOutItems | None"
    ) -> None:
        self._left_out = left_out
        self._source, self._accepts = job.source, job.run_request.accept
        self._writer, self._stats = writer, stats
        self._excluded = ScratchList[_Excluded]()
        self._empty: Counter[frozenset[str]] = Counter()  # Items left out, by their empty fields.
        self._examples: dict[str, str] = {}

    def leave_out(self, visit: Visit, empty: frozenset[str], stored: Iterable[Record]) -> None:
        """Count an item as filtered. `stored` are the records that it gave before."""
        self._stats.filtered += 1
        self._empty[empty] += 1
        for name in empty:
            self._examples.setdefault(name, visit.link or visit.entry.page_url)
        if self._left_out:
            self._left_out.add(visit, empty)
        self.drop(stored, empty)

    def drop(
        self,
        stored: Iterable[Record],
        empty: frozenset[str] = frozenset(),
        completion: Completion | None = None,
    ) -> None:
        """Note records that their item no longer gives. Another item of the run may still."""
        for record in stored:
            if record.id is not None and not record.removed_at:
                # A temporary field is not stored, but the record has passed the filter with it.
                lost = frozenset(n for n in empty if n in record.filled or n.startswith("_"))
                self._excluded.append(_Excluded(record.id, empty, lost, completion))

    def conclude(self, filled: Collection[str], tested: Collection[str]) -> Sequence[int]:
        """Report the fields that the filter could not read, and return the ids to remove.

        `filled` are the filter's fields that any item had, and `tested` those that the filter
        itself checks for a value.
        """
        listed, lost = self._writer.listed_ids, Counter[str]()
        excluded = ScratchList[_Excluded]()
        for each in self._excluded:
            if each.record_id not in listed:
                listed.add(each.record_id)
                lost.update(each.lost)
                excluded.append(each)
        broken = set()
        for name in sorted(self._examples.keys() - self._source.optional_names):
            count = sum(times for empty, times in self._empty.items() if name in empty)
            if self._is_broken(lost[name], name in filled, name in tested):
                broken.add(name)
                self._report(name, count)
            elif name not in tested or name not in filled:
                self._stats.warnings.append(
                    f"The filter left out {count_of(count, 'item')} whose {name} is empty, such as "
                    f"{self._examples[name]}. {self._advice(name)}"
                )
        self._stats.filtered -= sum(times for empty, times in self._empty.items() if empty & broken)
        if self._left_out:
            self._left_out.save(broken)
        leaving = (
            each.record_id
            for each in excluded
            if not (each.empty & broken or (each.completion and each.completion.stays_due))
        )
        return array("q", leaving)

    def _is_broken(self, lost: int, is_filled_anywhere: bool, is_tested: bool) -> bool:
        """`lost` is the number of stored records that had the field and now lack it."""
        if self._accepts:
            return False
        if is_filled_anywhere:
            share = lost / max(1, len(self._writer.listed_ids))
            return not is_tested and lost >= _FEWEST_LOSSES and share > self._source.health.max_loss
        unread = self._stats.skipped or (self._left_out and self._left_out.unread)
        if unread or self._stats.processed:  # Their pages were not read in this run.
            return lost >= _FEWEST_LOSSES
        return bool(lost) or not is_tested

    def _advice(self, name: str) -> str:
        if self._stats.has_unconverted(name):
            return f"Some values of {name} did not convert, and a warning says why."
        return 'If it may be empty, set "optional": true on the field.'

    def _report(self, name: str, count: int) -> None:
        message = (
            f"the filter could not judge {count_of(count, 'item')}, because {name} is empty, so no "
            "stored record is removed for that. Check the field with: bylgja preview --source "
            f"{shlex.quote(self._source.name)}. {self._advice(name)}"
        )
        self._stats.error(self._examples[name], "filter_field", message)
