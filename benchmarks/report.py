"""Turns crawls into medians, ratios and Markdown tables."""

import operator
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from benchmarks.contenders import Crawl

Figure = Callable[[Crawl], float]
SECONDS = operator.attrgetter("cost.seconds")
SPEED = operator.attrgetter("pages_a_second")
CPU = operator.attrgetter("cpu_milliseconds_a_page")
PSS = operator.attrgetter("cost.memory.pss_megabytes")
RSS = operator.attrgetter("cost.memory.rss_megabytes")
PROCESSES = operator.attrgetter("cost.memory.processes")

_COLUMNS = {
    "Seconds": SECONDS,
    "Pages a second": SPEED,
    "CPU ms a page": CPU,
    "PSS, MB": PSS,
    "RSS, MB": RSS,
    "Processes": PROCESSES,
}
_RELATIONS = {
    "at least": operator.ge,
    "at most": operator.le,
    "over": operator.gt,
    "under": operator.lt,
}


@dataclass(frozen=True)
class Target:
    work: str
    measured: float
    relation: str
    limit: float
    unit: str = ""

    @property
    def met(self) -> bool:
        return _RELATIONS[self.relation](self.measured, self.limit)


@dataclass(frozen=True)
class Section:
    title: str
    tables: list[str]
    targets: list[Target]

    def __str__(self) -> str:
        return "\n\n".join([f"### {self.title}", *filter(None, self.tables)]) + "\n"


def median(crawls: Iterable[Crawl], figure: Figure) -> float:
    return statistics.median(map(figure, crawls))


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))


def costs(crawls: Mapping[str, list[Crawl]]) -> str:
    rows = [
        [name, *(_with_range(each, figure) for figure in _COLUMNS.values())]
        for name, each in crawls.items()
    ]
    return table(["", *_COLUMNS], rows)


def ratios(crawls: Mapping[str, list[Crawl]], ours: str) -> str:
    if ours not in crawls or len(crawls) == 1:
        return ""
    figures = (SPEED, CPU, PSS, RSS)
    rows = [
        [name, *(f"{median(crawls[ours], each) / median(theirs, each):.2f}×" for each in figures)]
        for name, theirs in crawls.items()
        if name != ours
    ]
    return table([f"{ours} against", "Speed", "CPU a page", "PSS", "RSS"], rows)


def verdicts(targets: Iterable[Target]) -> str:
    rows = [
        [
            each.work,
            f"{each.relation} {each.limit:g}{each.unit}",
            f"{_number(each.measured)}{each.unit}",
            "met" if each.met else "MISSED",
        ]
        for each in targets
    ]
    return table(["", "Target", "Measured", ""], rows)


def _with_range(crawls: list[Crawl], figure: Figure) -> str:
    low, high = (_number(pick(map(figure, crawls))) for pick in (min, max))
    return _number(median(crawls, figure)) + (f" ({low}–{high})" if low != high else "")


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 999 else f"{value:.3g}"
