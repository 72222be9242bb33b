"""Measures the memory and the time that a crawl of a large CSV file takes, at several sizes.

Each size gets a new workspace, and the runs below in their order. The file is served on loopback
with a Last-Modified date, so an unchanged one is answered with a 304.

Run it with: python -m benchmarks.large_file [ROWS...]
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random

from benchmarks.meter import Cost, measure
from benchmarks.report import table

ROOT = Path(__file__).resolve().parents[1]
SIZES = (50_000, 1_000_000)
FIELDS = {
    "sku": {"path": "SKU"},
    "name": {"path": "Product name"},
    "price": {"path": "Unit price", "type": "number"},
}
CITIES = ("Reykjavík", "Lisbon", "Berlin", "Athens", "Kraków")
WARES = ("lamp", "chair", "kettle", "bench", "lantern", "stool", "press")
# A run that is cut short exits with 3, which `measure` would take for a failure.
PARTIAL_IS_FINE = ("sh", "-c", '"$@"; test $? = 3', "sh")


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def write_file(file: Path, rows: int, day: int) -> None:
    """On day 2, one price in fifty has changed."""
    dice = Random(rows)
    with file.open("w", encoding="utf-8") as text:
        text.write("SKU,Product name,City,Unit price,Stock\n")
        for number in range(rows):
            price = dice.uniform(5, 500) * (1.1 if day == 2 and number % 50 == 0 else 1)
            name = f'"{dice.choice(WARES)}, model {dice.randrange(10_000)}"'
            text.write(f"S{number:07},{name},{dice.choice(CITIES)},{price:.2f},{number % 90}\n")
    written = time.time() - 1000 + day
    os.utime(file, (written, written))


def crawl(home: Path, *options: str, is_cut: bool = False) -> tuple[dict, Cost]:
    program = [sys.executable, str(ROOT / "crawler.py"), "--home", str(home)]
    command = [*program, "crawl", "--source", "rows", *options]
    cost = measure([*PARTIAL_IS_FINE, *command] if is_cut else command, home)
    run = json.loads(subprocess.check_output([*program, "runs", "--json"]))[0]
    print(f"{run['records_processed']:,} records: {cost}", file=sys.stderr, flush=True)
    return run, cost


def measure_size(rows: int) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        home, file = Path(folder), Path(folder) / "rows.csv"
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=folder))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/rows.csv"
        config = {"sources": [{"url": url}], "fields": FIELDS, "key": ["sku"]}
        (home / "configs").mkdir()
        (home / "configs" / "rows.json").write_text(json.dumps(config))
        write_file(file, rows, day=1)
        runs = {"First run": crawl(home)}
        write_file(file, rows, day=2)
        runs["Second run, 2% changed"] = second = crawl(home)
        runs["`-n 100`"] = crawl(home, "-n", "100")
        limit = f"{max(2, int(second[1].seconds / 3))}s"
        runs["Cut short by `--timeout`"] = crawl(home, "--timeout", limit, is_cut=True)
        runs["The run after that"] = crawl(home)
        server.shutdown()
    for name, (run, _) in runs.items():
        if run["complete"] and run["records_processed"] + run["records_skipped"] != rows:
            sys.exit(f"{name} did not read all {rows:,} rows.")
    return [
        [
            f"{rows:,}",
            name,
            f"{run['records_processed']:,}",
            f"{run['records_skipped']:,}",
            f"{cost.cpu_seconds:.0f}",
            f"{cost.memory.pss_megabytes:.0f}",
        ]
        for name, (run, cost) in runs.items()
    ]


def main() -> None:
    lines = [line for rows in map(int, sys.argv[1:] or SIZES) for line in measure_size(rows)]
    print(table(["Rows", "Run", "Processed", "Skipped", "CPU s", "Peak MB"], lines))


if __name__ == "__main__":
    main()
