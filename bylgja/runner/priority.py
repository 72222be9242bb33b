"""The order in which waiting sources start."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

from bylgja.model.runs import Priority


def starting_order(waiting: Sequence[tuple[Priority, str | None]]) -> list[int]:
    """Positions of the (priority, org) pairs: by priority, and within one by turns between orgs."""
    turns: Counter[tuple[Priority, str | None]] = Counter()
    ranks = []
    for position, pair in enumerate(waiting):
        ranks.append((get_args(Priority).index(pair[0]), turns[pair], position))
        turns[pair] += 1
    return [position for *_, position in sorted(ranks)]
