"""Scores `repair` on seeded redesigns of invented sites, served on loopback.

Run it from the checkout with: python -m benchmarks.repair [FIRST_SEED] [COUNT]
"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.authoring.redesigns import play
from tests.support.home import Home
from tests.support.site import Site

FIRST_SEED = 8000
COUNT = 50
LEAST_RESTORED = 0.9


def main(first_seed: int = FIRST_SEED, count: int = COUNT) -> int:
    broken = restored = wrong = 0
    for seed in range(first_seed, first_seed + count):
        with tempfile.TemporaryDirectory() as folder, closing(Site()) as site:
            score = play(seed, site, Home(Path(folder)))
        broken += len(score.broken)
        restored += len(score.restored)
        wrong += len(score.wrong)
        if score.wrong or score.restored != score.broken:
            left = sorted(score.broken - score.restored)
            print(f"seed {seed}: left broken {left}, wrong {sorted(score.wrong)}")
    print(
        f"{count} redesigns broke {broken} selectors: {restored} restored "
        f"({restored / broken:.1%}), {wrong} wrong; {time.process_time():.0f} CPU seconds"
    )
    return int(wrong > 0 or restored < LEAST_RESTORED * broken)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:3])))
