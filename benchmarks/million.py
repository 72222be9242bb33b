"""Times `search` and `stats` over a million records, and weighs `export`.

The records are products, agencies and jobs of 5 to 8 fields in 25 scheduled sources, of which the
largest has 30%. They are written through the store over 100 daily runs, with changes and removals.
Their words follow Zipf's law: the common word is in most records, and the rare one in ten. Each
time is the median of five whole commands with `--json`, the file being cached, after one run whose
answer is checked. Each export is run once; its records are counted, and its memory is the highest
RSS in samples 0.1 s apart.

Run it with: python -m benchmarks.million [--keep FOLDER]
"""

import csv
import json
import statistics
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from shlex import split
from typing import Any

import click

from benchmarks.meter import VARIABLES, measure
from benchmarks.million_records import COMMON_WORD, RARE_WORD, RARE_WORD_RECORDS, fill
from benchmarks.report import Target, table, verdicts

ROUNDS = 5
MOST_MILLISECONDS = 300
MOST_MEGABYTES = 100
FORMATS = ("json", "jsonl", "csv", "xlsx")
PAGE = 20

Rows = list[dict[str, Any]]


def every(test: Callable[[dict[str, Any]], object], count: int = PAGE) -> Callable[[Rows], bool]:
    return lambda rows: len(rows) == count and all(map(test, rows))


def price(row: dict[str, Any]) -> float:
    return float(row["price"].replace(",", ""))


def has(word: str) -> Callable[[dict[str, Any]], bool]:
    return lambda row: word in json.dumps(row, ensure_ascii=False).lower()


def falling(key: Callable[[dict[str, Any]], Any]) -> Callable[[Rows], bool]:
    return lambda rows: len(rows) == PAGE and rows == sorted(rows, key=key, reverse=True)


# Each command, with a check of its answer.
TARGETS = {
    f"search {RARE_WORD}": every(has(RARE_WORD), RARE_WORD_RECORDS),
    f"search {COMMON_WORD}": every(has(COMMON_WORD)),
    "search --destination Greece": every(lambda row: "Greece" in row["destinations"]),
    "search --where 'price<100'": every(lambda row: price(row) < 100),
    "stats": lambda rows: all(row["records"] and row["change_rate"] for row in rows),
}
OTHERS = {
    "search 'engin*' --vertical jobs": every(has("engin")),
    "search 東京": every(has("東京")),
    "search --destination 'South Africa' --service 'Luxury Travel'": every(
        lambda row: "South Africa" in row["destinations"] and "Luxury Travel" in row["services"]
    ),
    "search lamp --where 'price<100' --where in_stock=true --sort -price": falling(price),
    f"search {COMMON_WORD} --sort -salary": falling(lambda row: row["salary"]),
    "search --since 7d --source retail2": every(lambda row: row["_source"] == "retail2"),
    "search --where specs.Colour=red": every(lambda row: row["specs"]["Colour"] == "red"),
    "search --where rating=null --vertical retail": every(lambda row: row["rating"] is None),
    "search --sort -_vertical": every(lambda row: row["_vertical"] == "retail"),
    "search --where '_url~items 77'": lambda rows: (
        bool(rows) and all(row["_url"].endswith("/items/77") for row in rows)
    ),
    "search --offset 5000": every(lambda row: not row["_removed_at"]),
    f"changes --source jobs2 -n {PAGE}": every(lambda row: row["source"] == "jobs2"),
}


def bylgja(home: Path, *arguments: str) -> list[str]:
    return [sys.executable, "-m", "bylgja", "--home", str(home), *arguments]


def answer(home: Path, line: str) -> Rows:
    command = bylgja(home, *split(line), "--json")
    rows: Rows = json.loads(subprocess.check_output(command, env=VARIABLES))
    return rows


def milliseconds(home: Path, line: str, check: Callable[[Rows], bool]) -> tuple[float, float]:
    """The medians of time and of CPU, after a first run whose answer is checked."""
    if not check(answer(home, line)):
        sys.exit(f"`{line}` gave a wrong answer.")
    costs = [measure(bylgja(home, *split(line), "--json"), home) for _ in range(ROUNDS)]
    return (
        1000 * statistics.median(cost.seconds for cost in costs),
        1000 * statistics.median(cost.cpu_seconds for cost in costs),
    )


def records_in(file: Path) -> int:
    if file.suffix == ".xlsx":
        with zipfile.ZipFile(file) as book, book.open("xl/worksheets/sheet1.xml") as sheet:
            count, tail = 0, b""
            while chunk := sheet.read(1 << 20):
                count, tail = count + (tail + chunk).count(b"</row>"), chunk[-5:]
            return count - 1
    with file.open(encoding="utf-8", newline="") as lines:
        if file.suffix == ".csv":
            return sum(1 for _ in csv.DictReader(lines))
        return sum(line.startswith("{") for line in lines)


def export(home: Path, file: Path, live: int) -> Target:
    cost = measure(bylgja(home, "export", "-o", str(file)), home)
    if (written := records_in(file)) != live:
        sys.exit(f"{file.name} has {written:,} records, not {live:,}.")
    file.unlink()
    work = f"`export` as {file.suffix[1:]}, in {cost.seconds:.0f} s"
    return Target(work, cost.memory.rss_megabytes, "under", MOST_MEGABYTES, " MB")


@click.command(help=__doc__)
@click.option("--records", default=1_000_000, type=click.IntRange(100_000, 1_000_000))
@click.option("--keep", type=Path, metavar="FOLDER", help="Build here, or reuse what is here.")
@click.option("--no-export", is_flag=True, help="Leave the exports out; they take minutes.")
def main(records: int, keep: Path | None, no_export: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        home = (keep or Path(scratch, "home")).absolute()
        if not (home / "configs").exists():
            fill(home, records)
        live = sum(row["records"] for row in answer(home, "stats"))
        times = {line: milliseconds(home, line, ok) for line, ok in (TARGETS | OTHERS).items()}
        targets = [
            Target(f"`{line}`", times[line][0], "under", MOST_MILLISECONDS, " ms")
            for line in TARGETS
        ]
        for ending in () if no_export else FORMATS:
            targets.append(export(home, Path(scratch, f"records.{ending}"), live))
        megabytes = (home / "data" / "bylgja.db").stat().st_size / 1e6
    rows = [[f"`{line}`", *(f"{each:.0f}" for each in pair)] for line, pair in times.items()]
    print(f"### {live:,} live records, in {megabytes:,.0f} MB\n")
    print(table(["", "ms", "CPU ms"], rows), verdicts(targets), sep="\n\n", end="\n\n")


if __name__ == "__main__":
    main()
