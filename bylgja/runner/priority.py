"""The order in which waiting sources start."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

from bylgja.model.runs import Priority


def starting_order(waiting: Sequence[tuple[Priority, str | None]]) -> list[int]:
    """Return the indexes of the (priority, org) pairs by priority, alternating between orgs."""
    seen: Counter[tuple[Priority, str | None]] = Counter()
    ranks = []
    for position, pair in enumerate(waiting):
        ranks.append((get_args(Priority).index(pair[0]), seen[pair], position))
        seen[pair] += 1
    return [position for *_, position in sorted(ranks)]
