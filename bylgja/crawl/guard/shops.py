"""Judges each shop by itself, in a source that reads the product pages of any shop.

Taken together, shops hide each other's faults: one shop's two pages are never a large share, and
its wrong currency is usual elsewhere. They also agree by design, as when they match a price.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from urllib.parse import urlsplit

from bylgja.config.source import Source
from bylgja.crawl.guard.doubts import Doubt, Kind
from bylgja.crawl.guard.judge import Examine, Judge
from bylgja.crawl.guard.rules import Guard, Loss, product_fields
from bylgja.model.records import Record


def _shop_of(record: Record) -> str:
    return urlsplit(record.url).netloc.removeprefix("www.")


class ShopJudges:
    """Does what a `Judge` does, with one judge for each shop."""

    def __init__(self, make_judge: Callable[[Sequence[Record]], Judge], sample: Sequence[Record]):
        self._make_judge = make_judge
        self._samples: defaultdict[str, list[Record]] = defaultdict(list)
        for record in sample:
            self._samples[_shop_of(record)].append(record)
        self._judges: dict[str, Judge] = {}

    def review(self, old: Record | None, new: Record, examine: Examine) -> list[Doubt]:
        shop = _shop_of(old or new)
        if shop not in self._judges:
            self._judges[shop] = self._make_judge(self._samples.pop(shop, []))
        return [each._replace(shop=shop) for each in self._judges[shop].review(old, new, examine)]

    def wanting_controls(self, doubts: Iterable[Doubt]) -> set[str]:
        return {name for judge, own in self._split(doubts) for name in judge.wanting_controls(own)}

    def may_be_held(self, doubts: Iterable[Doubt]) -> bool:
        return any(judge.may_be_held(own) for judge, own in self._split(doubts))

    def forget(self, doubts: Iterable[Doubt]) -> None:
        for judge, own in self._split(doubts):
            judge.forget(own)

    def verdict(self, doubts: Iterable[Doubt]) -> Callable[[Doubt], Kind | None]:
        verdicts = {own[0].shop: judge.verdict(own) for judge, own in self._split(doubts)}
        # A doubt of no shop is a broken rule of the config, which needs no further proof.
        return lambda doubt: verdicts[doubt.shop](doubt) if doubt.shop else doubt.kind

    def _split(self, doubts: Iterable[Doubt]) -> list[tuple[Judge, list[Doubt]]]:
        by_shop: defaultdict[str, list[Doubt]] = defaultdict(list)
        for doubt in doubts:
            by_shop[doubt.shop].append(doubt)
        return [(self._judges[shop], own) for shop, own in by_shop.items() if shop]


def judge_for(
    source: Source, fingerprint: str, rules: dict[str, set[str]], sample: Sequence[Record]
) -> Judge | ShopJudges:
    make_judge = partial(Judge, source, fingerprint, rules)
    return ShopJudges(make_judge, sample) if product_fields(source) else make_judge(sample)


class ShopLosses:
    """Counts each shop's pages in a run, and the fields that they lack."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._pages: Counter[str] = Counter()
        self._lacking: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def count(self, record: Record, loss: Loss | None) -> None:
        self._pages[_shop_of(record)] += 1
        if loss:
            self._lacking[_shop_of(record)].update(loss.fields)

    def widespread_beside(self, record: Record) -> set[str]:
        """Return the fields that too many pages of this record's shop lack."""
        shop = _shop_of(record)
        return self._guard.widespread(self._lacking[shop], self._pages[shop])
