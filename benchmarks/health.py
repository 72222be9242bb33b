"""Times `health` among 50 scheduled sources with 100,000 stored runs.

Run it with: python -m benchmarks.health
"""

import json
import statistics
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

from benchmarks.meter import measure
from benchmarks.report import Target, verdicts
from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.runs import Run
from bylgja.store.store import open_store

ROOT = Path(__file__).resolve().parents[1]
SOURCES = 50
RUNS_EACH = 2000
ROUNDS = 5
MOST_SECONDS = 1.0


def make_workspace(home: Path) -> None:
    (home / "configs").mkdir()
    config = json.loads((ROOT / "configs" / "shop.json").read_text(encoding="utf-8"))
    coverage, now = dict.fromkeys(config["fields"], 1.0), clock.now()
    with open_store(Workspace(home, {})) as store, store.transaction():
        for number in range(SOURCES):
            name, schedule = f"s{number}", {"cron": f"{number} * * * *", "enabled": True}
            text = json.dumps({**config, "schedule": schedule}, indent=2)
            (home / "configs" / f"{name}.json").write_text(text)
            for age in range(RUNS_EACH, 0, -1):
                at = now - timedelta(hours=age)
                run = Run(
                    run_id=f"{name}-{age}",
                    source=name,
                    mode="incremental" if age % 24 else "full",
                    started_at=at,
                    finished_at=at + timedelta(seconds=30),
                    schedule=name,
                    status="success",
                    records_updated=100,
                    records_changed=2,
                    coverage=coverage,
                )
                store.runs.save(run)


def main() -> None:
    targets = []
    with tempfile.TemporaryDirectory() as folder:
        make_workspace(home := Path(folder))
        for words in (["health", "--json"], ["health"]):
            command = [sys.executable, ROOT / "crawler.py", "--home", home, *words]
            rounds = [measure(command, home).seconds for _ in range(ROUNDS + 1)][1:]
            seconds = statistics.median(rounds)
            targets.append(Target(f"`{' '.join(words)}`", seconds, "under", MOST_SECONDS, " s"))
    print(verdicts(targets))


if __name__ == "__main__":
    main()
