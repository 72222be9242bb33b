"""Scores `repair` on switches between real themes. Run it with: make bench-repair"""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.guard.server import Server
from benchmarks.repair.building import Theme, built, themes
from benchmarks.repair.scoring import BuiltSite, Score, crawl_first, switch

LEAST_RESTORED = 0.9
_PAIRS_A_THEME = 2


def pairs() -> Iterator[tuple[Theme, Theme]]:
    """Yield two switches to each theme, from the themes with a config in turn.

    The old theme is of the same generator. Nikola has few themes, so any blog may move to it.
    """
    listed = themes()
    for place, new in enumerate(listed):
        family = ("nikola", "pelican", "hexo") if new.generator == "nikola" else (new.generator,)
        olds = [old for old in listed if old.config and old != new and old.generator in family]
        for turn in range(_PAIRS_A_THEME):
            yield olds[(_PAIRS_A_THEME * place + turn) % len(olds)], new


def _scores(chosen: Sequence[tuple[Theme, Theme]], tools: Path) -> Iterator[Score]:
    with tempfile.TemporaryDirectory() as name, Server(has_etags=True) as server:
        for number, (old, new) in enumerate(chosen):
            first = Path(name, old.name)
            if not first.exists():
                crawl_first(old, BuiltSite(built(old, tools), server.url), server, first)
            site = BuiltSite(built(new, tools), server.url)
            yield switch(first, site, server, Path(name, str(number)))


def _row(label: str, scores: Sequence[Score]) -> str:
    broken, dropped, restored, wrong = (
        sum(len(getattr(score, key)) for score in scores)
        for key in ("broken", "dropped", "restored", "wrong")
    )
    share = restored / max(1, broken - dropped)
    whole = sum(not score.dropped for score in scores)
    cells = (
        *(label, len(scores), broken, dropped, f"{restored} ({share:.1%})", wrong),
        f"{sum(score.works for score in scores)} of {whole}",
        sum(score.stores_wrong_values for score in scores),
    )
    return f"| {' | '.join(map(str, cells))} |"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.repair", description=__doc__)
    add = parser.add_argument
    add("--tools", type=Path, default=Path(__file__).parent / ".tools", help="the themes' folder")
    add("--themes", choices=("development", "held-out", "all"), default="all")
    add("--only", nargs="+", default=[""], metavar="TEXT", help="a part of 'OLD > NEW'")
    add("-v", "--verbose", action="store_true", help="show what repair said where a part is left")
    options = parser.parse_args()
    chosen = [
        (old, new)
        for old, new in pairs()
        if options.themes in ("all", "held-out" if new.is_held_out else "development")
        and any(part in f"{old.name} > {new.name}" for part in options.only)
    ]
    groups: dict[str, list[Score]] = {}
    for (old, new), score in zip(chosen, _scores(chosen, options.tools.resolve()), strict=True):
        groups.setdefault("Held out" if new.is_held_out else "Development", []).append(score)
        left = score.broken - score.restored - score.dropped
        if left or score.wrong or score.stores_wrong_values or not (score.works or score.dropped):
            stored = ", and wrong values were stored" * score.stores_wrong_values
            print(
                f"{old.name} > {new.name}: left {sorted(left)}, wrong {sorted(score.wrong)}{stored}"
            )
            if options.verbose:
                print(score.said, end="\n\n", flush=True)
    print(
        "| New theme | Pairs | Broken | Not shown | Restored | Wrong | Work fully | Stored wrong |"
    )
    print("|---" * 8 + "|")
    for label, group in groups.items():
        print(_row(label, group))
    scores = [score for group in groups.values() for score in group]
    shown = sum(len(score.broken - score.dropped) for score in scores)
    restored = sum(len(score.restored) for score in scores)
    return int(any(score.wrong for score in scores) or restored < LEAST_RESTORED * shown)


if __name__ == "__main__":
    sys.exit(main())
