"""Notices that a listing has lost its last part, when nothing on its pages says so.

Items that leave a site are scattered through its list. If all the missing ones stood at the end, in
a list that has never shrunk in that way, the listing was more likely cut off.
"""

from collections.abc import Sequence
from typing import NamedTuple

FEWEST_ITEMS = 10

_SAMPLES = 20
_FEWEST_LOST, _LEAST_SHARE_LOST = 5, 0.1
_LEAST_SHARE_KEPT = 0.6  # of the samples before the lost part
_FEWEST_CHANGES_SEEN, _MOST_CHANGES_COUNTED = 3, 10


class Outline(NamedTuple):
    """What a listing held when it was last read to its end."""

    items: int
    samples: Sequence[int]  # The marks of evenly spaced items, up to the last one.
    # The runs in which the list changed and kept its last item, less those in which it lost it.
    changes: int

    def is_cut_to(self, marks: Sequence[int]) -> bool:
        """Return whether the list with these marks is this one without its end."""
        least_lost = max(_FEWEST_LOST, _LEAST_SHARE_LOST * self.items)
        if self.changes < _FEWEST_CHANGES_SEEN or self.items - len(marks) < least_lost:
            return False
        kept = set(self.samples).intersection(marks)
        head = max((n for n, mark in enumerate(self.samples, 1) if mark in kept), default=0)
        lost_at_end = self.items * (1 - head / len(self.samples))
        is_most_of_the_loss = 3 * lost_at_end >= 2 * (self.items - len(marks))
        is_head_kept = head > 0 and len(kept) >= _LEAST_SHARE_KEPT * head
        return lost_at_end >= least_lost and is_most_of_the_loss and is_head_kept


def outline_of(marks: Sequence[int], before: Outline | None) -> Outline:
    count = min(_SAMPLES, len(marks))
    samples = [marks[len(marks) * n // count - 1] for n in range(1, count + 1)]
    if before is None or (before.items, before.samples) == (len(marks), samples):
        return before or Outline(len(marks), samples, 0)
    changes = before.changes + (1 if before.samples[-1] in marks else -1)
    return Outline(len(marks), samples, max(0, min(changes, _MOST_CHANGES_COUNTED)))
