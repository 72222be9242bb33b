"""The crawls that the benchmark makes, and what each kind reports."""

import math
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks import nginx, real_pages
from benchmarks.catalogue import CONFIG, CONNECTIONS, Catalogue
from benchmarks.contenders import BYLGJA, CONTENDERS, Contender, Crawl, Shop, crawl, furnish
from benchmarks.report import CPU, PSS, RSS, SPEED, Section, Target, costs, median, ratios, table

PARSEL = CONTENDERS["parsel"]
LATENCY_MILLISECONDS = 100
CHANGED_SHARE = 0.02
PACED_PAGES = 20
# With a box for each item, an incremental run sees the price on the listing change.
BOXED_CONFIG = {**CONFIG, "listing": {"item_selector": ".listed", "link_selector": "a.tile-link"}}
PACED_CONFIG = {key: value for key, value in CONFIG.items() if key != "request"}


@dataclass(frozen=True)
class Plan:
    pages: int
    rounds: int
    contenders: list[Contender]
    real_site: real_pages.RealSite | None = None

    def turns(self) -> Iterator[Contender]:
        """Each round begins with another contender."""
        for number in range(self.rounds):
            first = number % len(self.contenders)
            yield from self.contenders[first:] + self.contenders[:first]


def warm_up(plan: Plan) -> None:
    """Fills the caches of bytecode and files, and finds a broken contender early."""
    _race(replace(plan, pages=10, rounds=1))


def real(plan: Plan) -> Section:
    """Crawlee is left out: it reads pages with parsel too, and adds minutes."""
    others = [each for each in plan.contenders if each != CONTENDERS["crawlee"]]
    site = plan.real_site
    with tempfile.TemporaryDirectory() as folder:
        site.write(Path(folder))
        os.sync()
        with nginx.serving(Path(folder)) as server:
            plan = replace(plan, contenders=others or plan.contenders)
            crawls = _take_turns(plan, Shop(site, server), real_pages.CONFIG)
    targets = []
    if ours := crawls.get(BYLGJA.name):
        targets = _speed_targets(crawls, "Real pages", 3) + _memory_targets(ours, 200, "real pages")
    title = (
        f"First crawl of {site.size:,} real pages ({len(site.pages):,} different ones, "
        f"of {sum(map(len, site.pages)) / len(site.pages) / 1000:,.0f} KB on average)"
    )
    return Section(title, [costs(crawls), ratios(crawls, BYLGJA.name)], targets)


def first(plan: Plan) -> Section:
    crawls = _race(plan)
    targets = []
    if ours := crawls.get(BYLGJA.name):
        targets = _speed_targets(crawls, "Generated pages", 4)
        if theirs := crawls.get(PARSEL.name):
            work = f"Generated pages: CPU a page against {PARSEL.name}"
            cpu = median(ours, CPU) / median(theirs, CPU)
            targets.append(Target(work, cpu, "at most", 0.5, "×"))
        targets += _memory_targets(ours, 150)
    title = f"First crawl of {plan.pages:,} generated pages"
    return Section(title, [costs(crawls), ratios(crawls, BYLGJA.name)], targets)


def latency(plan: Plan) -> Section:
    crawls = _race(plan, LATENCY_MILLISECONDS)
    for name, each in crawls.items():
        if (most := max(one.traffic.most_at_once for one in each)) > CONNECTIONS:
            sys.exit(f"{name} had {most} requests in flight; {CONNECTIONS} are allowed.")
    targets, possible = [], CONNECTIONS * 1000 / LATENCY_MILLISECONDS
    if ours := crawls.get(BYLGJA.name):
        work = f"Pages a second at {LATENCY_MILLISECONDS} ms, of a possible {possible:.0f}"
        targets.append(Target(work, median(ours, SPEED), "at least", 0.9 * possible))
    title = f"{plan.pages:,} pages at {LATENCY_MILLISECONDS} ms, {CONNECTIONS} connections"
    return Section(title, [costs(crawls), ratios(crawls, BYLGJA.name)], targets)


def refresh(plan: Plan) -> Section:
    """Counts do not vary, so there is one round."""
    pages = math.ceil(plan.pages / 5)
    changed = math.ceil(pages * CHANGED_SHARE)
    entrants = [(each, CONFIG) for each in plan.contenders]
    if BYLGJA in plan.contenders:
        incremental = replace(BYLGJA, name="bylgja --incremental", remembering=["--incremental"])
        entrants.insert(plan.contenders.index(BYLGJA) + 1, (incremental, BOXED_CONFIG))
    rows = []
    for contender, config in entrants:
        with _site(pages) as (catalogue, root), nginx.serving(root) as server:
            shop = Shop(catalogue, server)
            with _home(shop, config) as home:
                crawls = [crawl(contender, shop, home, contender.remembering) for _ in range(2)]
                catalogue.reprice(root, changed)
                crawls.append(crawl(contender, shop, home, contender.remembering))
        rows.append([contender.name, *map(_traffic, crawls)])
    heads = ["Requests (of them 304), MB", "First crawl", "No change", f"{changed} repriced"]
    return Section(f"Refresh of {pages:,} pages", [table(heads, rows)], [])


def unchanged(plan: Plan) -> Section:
    firsts, seconds = [], []
    with _shop(plan.pages) as shop:
        for _ in range(plan.rounds):
            with _home(shop) as home:
                firsts.append(crawl(BYLGJA, shop, home))
                seconds.append(crawl(BYLGJA, shop, home))
    if any(each.traffic.not_modified < plan.pages for each in seconds):
        sys.exit("The second crawl was not answered with 304 for every item.")
    share = median(firsts, SPEED) / median(seconds, SPEED)
    return Section(
        f"bylgja, full run of {plan.pages:,} unchanged pages",
        [costs({"First crawl": firsts, "All 304": seconds})],
        [Target("Time of a run of 304s against the first", share, "at most", 0.5, "×")],
    )


def large(plan: Plan) -> Section:
    """One large crawl, between small ones."""
    with _shop(plan.pages) as small_shop, _shop(10 * plan.pages) as large_shop:
        small = [_first_crawl(BYLGJA, small_shop) for _ in range(plan.rounds // 2)]
        big = [_first_crawl(BYLGJA, large_shop)]
        small += [_first_crawl(BYLGJA, small_shop) for _ in range(plan.rounds - len(small))]
    work = f"Time a page at {big[0].pages:,} pages against {plan.pages:,}"
    growth = Target(work, median(small, SPEED) / median(big, SPEED), "at most", 1.2, "×")
    return Section(
        f"bylgja, first crawl of {big[0].pages:,} pages",
        [costs({f"{each[0].pages:,} pages": each for each in (small, big)})],
        [growth, *_memory_targets(big, 250)],
    )


def paced(_plan: Plan) -> Section:
    with _shop(PACED_PAGES) as shop, _home(shop, PACED_CONFIG) as home:
        done = crawl(BYLGJA, shop, home)
    # The command, and the run that it supervises.
    target = Target("Processes of a paced crawl", done.cost.memory.processes, "at most", 2)
    title = f"bylgja, {PACED_PAGES} pages at the default pace"
    return Section(title, [costs({BYLGJA.name: [done]})], [target])


SCENARIOS = {
    each.__name__: each for each in (real, first, latency, refresh, unchanged, large, paced)
}


def _race(plan: Plan, latency_milliseconds: int = 0) -> dict[str, list[Crawl]]:
    with _shop(plan.pages, latency_milliseconds) as shop:
        return _take_turns(plan, shop, CONFIG)


def _take_turns(plan: Plan, shop: Shop, config: Mapping[str, Any]) -> dict[str, list[Crawl]]:
    crawls = {contender.name: [] for contender in plan.contenders}
    for contender in plan.turns():
        crawls[contender.name].append(_first_crawl(contender, shop, config))
    return crawls


def _first_crawl(contender: Contender, shop: Shop, config: Mapping[str, Any] = CONFIG) -> Crawl:
    with _home(shop, config) as home:
        return crawl(contender, shop, home)


@contextmanager
def _site(pages: int) -> Iterator[tuple[Catalogue, Path]]:
    if (needed := pages * 70_000) > shutil.disk_usage(tempfile.gettempdir()).free:
        sys.exit(f"{pages:,} pages need {needed / 1e9:.1f} GB. Set TMPDIR, or --pages.")
    with tempfile.TemporaryDirectory() as folder:
        catalogue = Catalogue(pages)
        catalogue.write(Path(folder))
        os.sync()  # else the first to crawl would share the machine with the writing
        yield catalogue, Path(folder)


@contextmanager
def _shop(pages: int, latency_milliseconds: int = 0) -> Iterator[Shop]:
    with _site(pages) as (catalogue, root), nginx.serving(root, latency_milliseconds) as server:
        yield Shop(catalogue, server)


@contextmanager
def _home(shop: Shop, config: Mapping[str, Any] = CONFIG) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        furnish(Path(folder), shop, config)
        yield Path(folder)


def _speed_targets(crawls: Mapping[str, list[Crawl]], site: str, times_parsel: int) -> list[Target]:
    return [
        Target(
            f"{site}: speed against {name}",
            median(crawls[BYLGJA.name], SPEED) / median(theirs, SPEED),
            *(("at least", times_parsel) if name == PARSEL.name else ("over", 1)),
            "×",
        )
        for name, theirs in crawls.items()
        if name != BYLGJA.name
    ]


def _memory_targets(crawls: list[Crawl], megabytes: int, kind: str = "pages") -> list[Target]:
    work = f"Memory at {crawls[0].pages:,} {kind}, summed"
    return [
        Target(f"{work} PSS", median(crawls, PSS), "under", megabytes, " MB"),
        Target(f"{work} RSS", median(crawls, RSS), "under", megabytes, " MB"),
    ]


def _traffic(done: Crawl) -> str:
    traffic = done.traffic
    return f"{traffic.requests:,} ({traffic.not_modified:,}), {traffic.sent_bytes / 1e6:.2f}"
