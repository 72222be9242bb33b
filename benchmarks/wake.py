"""Times `--help`, and cron's wakes with nothing due, against a bare start of Python.

The workspace has 50 sources, each with a schedule. The commands take turns for 20 rounds, in an
environment like cron's and with bytecode cached, and the medians of their times are compared. The
first wake after an edit reads every schedule anew; it is shown, but has no target.

Run it with: python -m benchmarks.wake
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.meter import measure
from benchmarks.report import Target, table, verdicts

ROOT = Path(__file__).resolve().parents[1]
SOURCES = 50
ROUNDS = 20
EDITS = 5
BASELINE = "import click, sqlite3, json"
MOST_TIMES_BASELINE = 3


def make_workspace(home: Path) -> None:
    """Half of the schedules are in configs, half in schedule.yaml. None is ever nearly due."""
    (home / "configs").mkdir()
    config = json.loads((ROOT / "configs" / "shop.json").read_text(encoding="utf-8"))
    lines = ["schedules:"]
    for number in range(SOURCES):
        timing = {"cron": f"{number} 3 29 2 *", "timezone": "Asia/Tokyo", "enabled": True}
        own = {**config, "schedule": timing if number % 2 else {}}
        (home / "configs" / f"s{number}.json").write_text(json.dumps(own, indent=2))
        if not number % 2:
            lines.append(f"  s{number}: {json.dumps({'source': f's{number}', **timing})}")
    (home / "schedule.yaml").write_text("\n".join(lines))
    (home / ".env").write_text(f"BYLGJA_LOG_DIR={home}/logs\n")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        make_workspace(home)
        program = [sys.executable, str(ROOT / "crawler.py")]
        wake = [*program, "--home", folder, "schedule", "run"]
        commands = {
            f'`python -c "{BASELINE}"`': [sys.executable, "-c", BASELINE],
            "`--help`": [*program, "--help"],
            "A schedule's wake": [*wake, "s0", "--if-due"],
            "The watchdog's wake": [*wake, "--if-due"],
        }
        # The first round writes the bytecode, and the notes that nothing is due.
        _, *rounds = (
            [measure(each, home) for each in commands.values()] for _ in range(ROUNDS + 1)
        )
        costs = dict(zip(commands, zip(*rounds, strict=True), strict=True))
        after_edits = []
        for _ in range(EDITS):
            with (home / "schedule.yaml").open("a") as file:
                file.write("\n# an edit\n")
            after_edits.append(measure(commands["A schedule's wake"], home))
        costs["A schedule's first wake after an edit"] = tuple(after_edits)
    times = {name: statistics.median(c.seconds for c in each) for name, each in costs.items()}
    rows = [
        [
            name,
            f"{1000 * times[name]:.0f}",
            f"{1000 * statistics.median(cost.cpu_seconds for cost in each):.0f}",
        ]
        for name, each in costs.items()
    ]
    baseline, *judged = commands
    targets = [
        Target(name, times[name] / times[baseline], "at most", MOST_TIMES_BASELINE, "×")
        for name in judged
    ]
    print(f"### Starting, among {SOURCES} scheduled sources\n")
    print(table(["", "ms", "CPU ms"], rows), verdicts(targets), sep="\n\n", end="\n\n")


if __name__ == "__main__":
    main()
