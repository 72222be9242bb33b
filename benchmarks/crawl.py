"""Compares bylgja's crawls with Scrapy's and Crawlee's, on real and generated pages under nginx.

Run it with `make bench`, or after `make peers` with: python -m benchmarks.crawl
"""

import argparse
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import bylgja
from benchmarks import nginx
from benchmarks.contenders import BYLGJA, CONTENDERS, PEERS_PYTHON
from benchmarks.real_pages import RealSite
from benchmarks.report import Section, verdicts
from benchmarks.scenarios import SCENARIOS, Plan, warm_up

REAL_PAGES, GENERATED_PAGES = 2000, 5000


def main() -> None:
    given = _arguments()
    contenders = [CONTENDERS[name] for name in dict.fromkeys(given.contenders)]
    with_peers = contenders != [BYLGJA]
    if with_peers and not PEERS_PYTHON.exists():
        sys.exit("Scrapy and Crawlee are not installed. Run: make peers")
    real_site = None
    if "real" in given.scenarios:
        real_site = RealSite(given.folder, given.pages or REAL_PAGES)
    print(_machine(with_peers), f"Rounds: {given.rounds}.\n", flush=True)
    plan, targets = Plan(given.pages or GENERATED_PAGES, given.rounds, contenders, real_site), []
    print("warm-up", file=sys.stderr)
    warm_up(plan)
    for name in given.scenarios:
        print(name, file=sys.stderr)
        section = SCENARIOS[name](plan)
        print(section, flush=True)
        targets += section.targets
    if targets:
        print(Section("Targets", [verdicts(targets)], []))


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.crawl", description=__doc__)
    parser.add_argument(
        "--folder", type=Path, metavar="DIR", help="the real pages: .html or .jsonl.xz files"
    )
    parser.add_argument(
        "--scenarios",
        nargs="+",
        choices=[*SCENARIOS, "all"],
        metavar="NAME",
        help=f"all, or some of {', '.join(SCENARIOS)} (default: real and first)",
    )
    parser.add_argument(
        "--contenders",
        nargs="+",
        choices=list(CONTENDERS),
        default=list(CONTENDERS),
        metavar="NAME",
        help=f"some of {', '.join(CONTENDERS)} (default: all)",
    )
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    parser.add_argument(
        "--pages",
        type=int,
        metavar="COUNT",
        help=f"default: {REAL_PAGES} real and {GENERATED_PAGES} generated; "
        "refresh takes a fifth of them, and large ten times",
    )
    given = parser.parse_args()
    if given.rounds < 1 or not (given.pages is None or 1 <= given.pages <= 10_000):
        parser.error("--rounds must be 1 or more, and --pages from 1 to 10000")
    if given.folder and not given.folder.is_dir():
        parser.error(f"{given.folder} is not a folder")
    asked = given.scenarios or []
    given.scenarios = list(SCENARIOS) if "all" in asked else list(asked or ["real", "first"])
    if "real" in given.scenarios and not given.folder:
        advice = "Name their folder with `make bench PAGES=DIR`, or with --folder."
        if "real" in asked:
            parser.error(f"The scenario `real` needs saved pages. {advice}")
        print(f"Real pages are left out. {advice}", file=sys.stderr)
        given.scenarios.remove("real")
    return given


def _machine(with_peers: bool) -> str:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    versions = [
        f"Python {platform.python_version()}",
        f"nginx {nginx.version()}",
        f"bylgja {bylgja.__version__}",
    ]
    if with_peers:
        pins = subprocess.check_output([PEERS_PYTHON, "-m", "pip", "freeze"], text=True)
        found = re.findall(r"(?im)^(scrapy|parsel|frostwork|crawlee)==(.+)", pins)
        versions += map(" ".join, found)
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"load average {os.getloadavg()[0]:.1f} at the start.\n{', '.join(versions)}."
    )


if __name__ == "__main__":
    main()
