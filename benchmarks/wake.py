"""Times a cron wake with nothing due, among 50 sources, against a bare start of Python.

Run it with: python benchmarks/wake.py
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCES = 50
ROUNDS = 20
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


def cpu_milliseconds(command: list[str], scratch: Path) -> float:
    # As under cron: next to no variables, and bytecode is cached.
    variables = {"PATH": os.defpath, "PYTHONPYCACHEPREFIX": str(scratch / "bytecode")}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, env=variables)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        make_workspace(home)
        wake = [sys.executable, str(ROOT / "crawler.py"), "--home", folder, "schedule", "run"]
        commands = {
            "baseline": [sys.executable, "-c", "import click, sqlite3, json"],
            "a schedule's line": [*wake, "s0", "--if-due"],
            "the watchdog's line": [*wake, "--if-due"],
        }
        rounds = [
            [cpu_milliseconds(command, home) for command in commands.values()]
            for _ in range(ROUNDS + 1)
        ]
        medians = [statistics.median(column) for column in zip(*rounds[1:], strict=True)]
        with (home / "schedule.yaml").open("a") as file:
            file.write("\n# an edit\n")
        after_edit = cpu_milliseconds(commands["a schedule's line"], home)
    for name, cost in (*zip(commands, medians, strict=True), ("once after an edit", after_edit)):
        print(f"{name:<20} {cost:6.0f} ms of CPU  {cost / medians[0]:.1f}x")
    return int(max(medians) > MOST_TIMES_BASELINE * medians[0])


if __name__ == "__main__":
    sys.exit(main())
