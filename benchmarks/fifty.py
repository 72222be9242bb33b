"""Measures the memory of fifty schedules that fall due in the same minute.

Their fifty wakes and the watchdog start at once, as cron starts them. The site holds back its pages
until every wake without a slot has exited, so the second figure is that of a full set of slots.
The benchmark fails unless each source then has exactly one run, which succeeded.

Run it with: python -m benchmarks.fifty
"""

import json
import subprocess
import sys
import tempfile
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.meter import SAMPLE_SECONDS, VARIABLES, Memory, memory_of
from benchmarks.report import Target, table, verdicts

ROOT = Path(__file__).resolve().parents[1]
SOURCES = 50
SLOTS = 4  # the default of BYLGJA_MAX_RUNS
ITEMS = 20
SETTLING_SECONDS = 5
LONGEST_HOLD_SECONDS = 240
MOST_AT_PEAK_MEGABYTES = 1000
MOST_AFTERWARDS_MEGABYTES = 400

is_open = threading.Event()


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path.endswith("/"):
            page = "".join(f'<a href="{number}">Item</a>' for number in range(ITEMS))
        else:
            is_open.wait()
            page = f"<h1>Item {self.path}</h1>"
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        self.wfile.write(page.encode())

    def log_message(self, *_: object) -> None:
        pass


def make_workspace(home: Path, port: int) -> None:
    (home / "configs").mkdir()
    now, lines = datetime.now(UTC), ["defaults: {timezone: UTC}", "schedules:"]
    for number in range(SOURCES):
        config = {
            "sources": [{"url": f"http://127.0.0.1:{port}/{number}/"}],
            "listing": {"link_selector": "a"},
            "fields": {"title": {"selector": "h1"}},
            "request": {"rate_limit": 0, "robots": False, "timeout": "5m"},
        }
        (home / "configs" / f"s{number}.json").write_text(json.dumps(config))
        lines.append(f"  s{number}: {{source: s{number}, cron: '{now.minute} {now.hour} * * *'}}")
    (home / "schedule.yaml").write_text("\n".join(lines))


def measure_wakes(program: list[str]) -> tuple[Memory, Memory]:
    """Return the peak, and the most that was used after the wakes without a slot had exited."""
    names = [[f"s{number}"] for number in range(SOURCES)]
    wakes = [
        subprocess.Popen([*program, "schedule", "run", *name, "--if-due"], env=VARIABLES)
        for name in (*names, [])
    ]
    peak, afterwards = Memory(), Memory()
    open_at = time.monotonic() + LONGEST_HOLD_SECONDS
    while alive := [wake.pid for wake in wakes if wake.poll() is None]:
        memory = memory_of(alive)
        peak = peak.peak(memory)
        if len(alive) <= SLOTS:
            afterwards = afterwards.peak(memory)
            open_at = min(open_at, time.monotonic() + SETTLING_SECONDS)
        if time.monotonic() >= open_at:
            is_open.set()
        time.sleep(SAMPLE_SECONDS)
    if any(wake.returncode for wake in wakes):
        sys.exit("A wake failed.")
    return peak, afterwards


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        ThreadingHTTPServer(("127.0.0.1", 0), Shop) as site,
    ):
        threading.Thread(target=site.serve_forever, daemon=True).start()
        make_workspace(Path(folder), site.server_port)
        program = [sys.executable, str(ROOT / "crawler.py"), "--home", folder]
        # This makes the database and writes the bytecode, as earlier days would have.
        is_open.set()
        subprocess.check_output([*program, "crawl", "--source", "s0", "--json"], env=VARIABLES)
        is_open.clear()
        peak, afterwards = measure_wakes(program)
        listed = subprocess.check_output([*program, "runs", "-n", "1000", "--json"], env=VARIABLES)
        site.shutdown()
    runs = sorted((run["source"], run["status"]) for run in json.loads(listed) if run["schedule"])
    if runs != sorted((f"s{number}", "success") for number in range(SOURCES)):
        sys.exit(f"Each source should have one successful run, but the runs are: {runs}")
    found = {"At the peak": peak, "Once the wakes have exited": afterwards}
    rows = [
        [name, str(each.processes), f"{each.pss_megabytes:.0f}", f"{each.rss_megabytes:.0f}"]
        for name, each in found.items()
    ]
    limits = (MOST_AT_PEAK_MEGABYTES, MOST_AFTERWARDS_MEGABYTES)
    targets = [
        Target(f"{name}, RSS", each.rss_megabytes, "at most", limit, " MB")
        for (name, each), limit in zip(found.items(), limits, strict=True)
    ]
    print(f"### {SOURCES} schedules in the same minute\n")
    print(table(["", "Processes", "PSS, MB", "RSS, MB"], rows), verdicts(targets), sep="\n\n")


if __name__ == "__main__":
    main()
