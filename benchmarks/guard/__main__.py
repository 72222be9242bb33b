"""Measures how many faults the guard holds, and how often it raises a false alarm.

Run it with: python -m benchmarks.guard --folder DIR
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks.guard.real import read_rows
from benchmarks.guard.report import explain, summary
from benchmarks.guard.sampling import scenarios_for, site_makers
from benchmarks.guard.server import Server
from benchmarks.guard.sites import Site
from benchmarks.guard.trials import Result, Trial, Unusable


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.guard", description=__doc__)
    add = parser.add_argument
    add("--folder", type=Path, help="labelled product pages; without it, only generated sites")
    add("--seeds", type=int, nargs="+", help="default: those that --only names, or else 1")
    add("--only", nargs="+", default=[], metavar="NAME", help="a scenario's id, or part of one")
    add("--keep", type=Path, metavar="DIR", help="save each day's pages and workspace here")
    add("--cost", action="store_true", help="measure the checks' CPU time instead")
    add("-v", "--verbose", action="store_true", help="explain each failure")
    return parser


def _seed_in(name: str) -> int | None:
    seed, slash, _ = name.partition("/")
    return int(seed) if slash and seed.isdecimal() else None


def _sites(options: argparse.Namespace) -> Iterator[Site]:
    rows = read_rows(options.folder) if options.folder else []
    if options.folder and not rows:
        sys.exit(f"{options.folder} has no .jsonl.xz file of labelled product pages.")
    named = [_seed_in(name) for name in options.only]
    for seed in options.seeds or sorted({each for each in named if each is not None}) or [1]:
        for name, make in site_makers(seed, rows).items():
            # Building a real site is slow, so leave out those that no full id names.
            is_named = any(name.startswith(part[: len(name)]) for part in options.only)
            if named and None not in named and not is_named:
                continue
            if site := make():
                yield site
            else:
                print(f"{name} is left out: its title or price was not found.", file=sys.stderr)


@contextmanager
def trial_of(site: Site) -> Iterator[Trial]:
    with tempfile.TemporaryDirectory() as folder, Server(has_etags=site.has_etags) as server:
        yield Trial(site, server, Path(folder))


def _results(options: argparse.Namespace) -> Iterator[Result]:
    for site in _sites(options):
        parts = options.only or [""]
        chosen = [each for each in scenarios_for(site) if any(part in each.id for part in parts)]
        if chosen or any(part in f"{site.name}/ordinary" for part in parts):
            with trial_of(site) as trial:
                try:
                    yield from trial.run(chosen, options.keep)
                except Unusable as reason:
                    print(f"{site.name} is left out: {reason}", file=sys.stderr)


def _print_cost(options: argparse.Namespace) -> None:
    costs: dict[str, list[tuple[float, float]]] = {}
    for site in _sites(options):
        with trial_of(site) as trial:
            if not costs:
                trial.cost()  # a warm-up, which pays for the imports
        with trial_of(site) as trial:
            name = "Real pages" if site.is_real else "Generated sites"
            costs.setdefault(name, []).append(trial.cost())
    print("| CPU time | With the checks | Without | Cost |\n|---|---|---|---|")
    for name, pairs in costs.items():
        on, off = map(sum, zip(*pairs, strict=True))
        print(f"| {name} | {on:.2f} s | {off:.2f} s | {on / off - 1:+.1%} |")


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    if options.cost:
        return _print_cost(options)
    results = []
    for result in _results(options):
        results.append(result)
        if options.verbose and (result.failures or result.held_needlessly or options.only):
            print(explain(result), flush=True)
    if not results:
        sys.exit("No scenario matches. A real page's scenario also needs --folder.")
    return print(summary(results))


if __name__ == "__main__":
    main()
