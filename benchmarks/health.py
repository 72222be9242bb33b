"""Times `health` among 50 scheduled sources with 100,000 stored runs.

Run it with: python benchmarks/health.py
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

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


def seconds_of(command: list[str]) -> tuple[float, float]:
    """On the clock, and of CPU."""
    variables = {"PATH": os.defpath, "PYTHONPYCACHEPREFIX": f"{command[3]}/bytecode"}
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, check=True, env=variables, capture_output=True)
    after, took = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter() - began
    return took, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> int:
    slowest = 0.0
    with tempfile.TemporaryDirectory() as folder:
        make_workspace(Path(folder))
        for words in (["health", "--json"], ["health"]):
            command = [sys.executable, str(ROOT / "crawler.py"), "--home", folder, *words]
            rounds = [seconds_of(command) for _ in range(ROUNDS + 1)][1:]
            wall, cpu = map(statistics.median, zip(*rounds, strict=True))
            print(f"{' '.join(words):<14} {wall:.2f} s on the clock, {cpu:.2f} s of CPU")
            slowest = max(slowest, wall)
    return int(slowest > MOST_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
