"""Chooses a seed's sites and scenarios."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from random import Random
from typing import Any

from benchmarks.guard import generated
from benchmarks.guard.changes import Change
from benchmarks.guard.faults import FAULTS
from benchmarks.guard.honest import HONEST
from benchmarks.guard.real import real_site
from benchmarks.guard.sites import Site
from benchmarks.guard.trials import Scenario

SEEDS_FOR_ALL_PAGES = 4  # so many consecutive seeds use each real page once
_GENERATED = ((generated.shop, 4), (generated.boxes, 2), (generated.jobs, 2), (generated.api, 1))
# How many kinds of fault and of honest change are tried on each site.
_KINDS_ON_REAL = (4, 3)
_KINDS_ON_GENERATED = (12, 11)


def site_makers(seed: int, rows: Sequence[dict[str, Any]]) -> dict[str, Callable[[], Site | None]]:
    """Return a function that builds each of the seed's sites, by the site's name."""
    makers: dict[str, Callable[[], Site | None]] = {}
    for make, count in _GENERATED:
        for name in (f"{seed}/{make.__name__}{number}" for number in range(1, count + 1)):
            makers[name] = partial(make, name)
    for row in rows[seed % SEEDS_FOR_ALL_PAGES :: SEEDS_FOR_ALL_PAGES]:
        name = f"{seed}/real-{row['id']}"
        makers[name] = partial(real_site, name, row, Random(name))
    return makers


def scenarios_for(site: Site) -> list[Scenario]:
    faults, honest = _KINDS_ON_REAL if site.is_real else _KINDS_ON_GENERATED
    return [*_sample(site, FAULTS, faults), *_sample(site, HONEST, honest)]


def _sample(site: Site, changes: Sequence[Change], count: int) -> Iterator[Scenario]:
    dice = Random(f"{site.name} {changes[0].kind}")
    possible = [change for change in changes if change.applies_to(site)]
    kinds = sorted({change.kind for change in possible})
    for kind in dice.sample(kinds, min(count, len(kinds))):
        change = dice.choice([change for change in possible if change.kind == kind])
        reach, mode = dice.choice(change.reaches), dice.choice(("full", "full", "incremental"))
        yield Scenario(f"{site.name}/{change.edit.__name__}.{reach}.{mode}", change, reach, mode)
