"""Runs bylgja for months under a moved clock, and checks its promises against the sites' truth.

Run it with: python -m benchmarks.year --folder DIR
"""

import argparse
import logging
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from benchmarks.guard.real import read_rows
from benchmarks.year.ledger import Ledger
from benchmarks.year.report import details, shortfalls, table
from benchmarks.year.simulation import Settings, simulate


def _positive(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.year", description=__doc__)
    add, usual = parser.add_argument, Settings()
    add("--folder", type=Path, help="labelled product pages; without it, only generated sites")
    add("--sources", type=_positive, default=usual.sources, help="default: %(default)s")
    add("--days", type=_positive, default=usual.days, help="default: %(default)s")
    add("--seeds", type=int, nargs="+", default=[1], help="default: 1")
    add("--jobs", type=_positive, default=1, help="how many seeds run at once; default: 1")
    add(
        "--calm-days",
        type=_positive,
        default=usual.calm_days,
        help="the average time between a site's events; default: %(default)s",
    )
    add(
        "--idle-minutes",
        type=_positive,
        default=usual.idle_minutes,
        help="how often the watchdog runs while nothing happens; default: %(default)s, and 5 "
        "leaves out no wake",
    )
    add("--warm", action="store_true", help="fork each process from one that has loaded bylgja")
    add("--keep", type=Path, metavar="DIR", help="leave each seed's workspace in this new folder")
    add("-v", "--verbose", action="store_true", help="list each shortfall, and all the counts")
    return parser


def _simulate(settings: Settings, keep: Path | None, seed: int) -> Ledger:
    with nullcontext(keep) if keep else tempfile.TemporaryDirectory() as folder:
        return simulate(seed, settings, Path(folder, str(seed)).resolve())


def main(arguments: Sequence[str] | None = None) -> int:
    """Return 1 if a target is missed."""
    options = _parser().parse_args(arguments)
    rows = read_rows(options.folder) if options.folder else []
    if options.folder and not rows:
        sys.exit(f"{options.folder} has no .jsonl.xz file of labelled product pages.")
    if options.keep and options.keep.exists():
        sys.exit(f"{options.keep} exists. Give --keep a new folder.")
    settings = Settings(
        options.sources, options.days, options.calm_days, options.idle_minutes, options.warm, rows
    )
    if options.verbose:
        logging.basicConfig(level=logging.INFO, format="%(message)s")
    seeds = list(dict.fromkeys(options.seeds))
    with ProcessPoolExecutor(options.jobs) as pool:
        results = pool.map(partial(_simulate, settings, options.keep), seeds)
        ledgers = dict(zip(seeds, results, strict=True))
    for seed, ledger in ledgers.items() if options.verbose else ():
        print(f"Seed {seed}", *details(ledger), "", sep="\n")
    print(table(ledgers))
    return int(any(map(shortfalls, ledgers.values())))


if __name__ == "__main__":
    sys.exit(main())
