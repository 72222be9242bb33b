import csv
import io
import json
import os
import resource
import stat
import sys

import openpyxl
import pytest

from bylgja.data import formats
from bylgja.data.search import matching
from bylgja.model.query import META_FIELDS, Query
from tests.store.making import add, change, on_sqlite, remove

FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1", "  =1", "＝1"]


def csv_rows(file):
    return list(csv.reader(io.StringIO(file.read_bytes().decode("utf-8-sig"), newline="")))


def test_the_ending_picks_the_format_and_the_folder_is_made(store, cli, tmp_path):
    store.records.describe("shop", "retail", ["title", "tags"])
    add(store, {"a": {"tags": ["x", "y"], "title": 'þ, "quoted"\n\u2028'}, "b": {"title": "B"}})
    remove(store, "b")
    for name in ("r.json", "r.jsonl", "r.CSV"):
        assert "Wrote 1 record" in cli("export", "-o", tmp_path / "new" / name).stderr
    [record] = json.loads((tmp_path / "new/r.json").read_bytes())
    assert record["title"] == 'þ, "quoted"\n\u2028'
    lines = (tmp_path / "new/r.jsonl").read_text(encoding="utf-8").splitlines()
    assert list(map(json.loads, lines)) == json.loads(cli("export").stdout) == [record]
    header, row = csv_rows(tmp_path / "new/r.CSV")
    assert (header, row[:2]) == (["title", "tags", *META_FIELDS], [record["title"], '["x","y"]'])
    assert len(json.loads(cli("export", "--include-removed").stdout)) == 2
    assert "--format" in cli("export", "-o", tmp_path / "r.txt", code=2).stderr


def test_csv_has_the_columns_of_every_source_and_a_mark_if_asked(store, cli):
    add(store, {"a": {"title": "þ"}})
    add(store, {"b": {"salary": 5}}, source="jobs")
    assert cli("export", "--format", "csv").stdout.startswith("salary,title,_source")
    marked = cli("export", "--format", "csv", "--bom", "--fields", "title,_key").stdout_bytes
    assert marked == "\ufefftitle,_key\r\nþ,a\r\n,b\r\n".encode()
    cli("export", "--bom", code=2)


@on_sqlite
def test_no_text_becomes_a_formula_in_csv(store, cli, tmp_path):
    add(store, {str(n): {"=x": text} for n, text in enumerate([*FORMULAS, "-5.5", -5])})
    cli("export", "-o", tmp_path / "r.csv")
    cells = [row[0] for row in csv_rows(tmp_path / "r.csv")]
    assert cells == ["'=x", *(f"'{text}" for text in FORMULAS), "-5.5", "-5"]


@on_sqlite
def test_xlsx_keeps_text_as_text_within_its_limits(store, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "SHEET_ROWS", 11)
    texts = [*FORMULAS, "#N/A", "a\x00\x1b\ud800b", "😀" * 20_000, 2**64]
    add(store, {str(n): {"=x": value} for n, value in enumerate([*texts, 1.5, True])})
    assert "cut 1 cell" in cli("export", "-o", tmp_path / "r.xlsx").stderr
    first, second = openpyxl.load_workbook(tmp_path / "r.xlsx")
    cells = [*first["A"], *second["A"]]
    assert [cell.value for cell in cells] == [
        *("=x", *FORMULAS, "#N/A", "a\ufffd\ufffd\ufffdb", "😀" * 16_383),
        *("=x", str(2**64), 1.5, True),
    ]
    assert [cell.data_type for cell in cells] == ["s"] * 13 + ["n", "b"]


def test_xlsx_without_its_extra_names_the_install_command(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    assert "[xlsx]" in cli("export", "-o", tmp_path / "r.xlsx", code=1).stderr
    assert not list(tmp_path.glob("*.xlsx*"))


def test_an_export_sees_one_state_while_a_crawl_writes(store, home):
    add(store, {f"k{n}": {"n": 0} for n in range(400)})
    with matching(home.workspace, Query()) as matches:
        next(matches.records)
        change(store, "k399", {"n": 1})
        add(store, {"late": {"n": 1}})
        assert [record["n"] for record in matches.records] == [0] * 399


@on_sqlite
@pytest.mark.parametrize("name", ["r.json", "r.xlsx"])
def test_a_full_disk_leaves_the_earlier_file(store, home, name):
    add(store, {f"k{n}": {"text": "word " * 200} for n in range(200)})
    (home.path / name).write_text("earlier")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    result = home.run("export", "-o", name, code=1, preexec_fn=limit)
    assert "Cannot write" in result.stderr
    assert (home.path / name).read_text() == "earlier"
    assert not list(home.path.glob(".*.tmp"))


@on_sqlite
def test_a_reader_that_leaves_early_gets_no_complaint(store, home):
    add(store, {f"k{n}": {"text": "word " * 200} for n in range(200)})
    process = home.start("export", "--format", "csv")
    assert process.stdout.readline().startswith("text,")
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (0, "")


@on_sqlite
def test_a_named_pipe_is_written_to_and_the_database_never(store, cli, home):
    pipe = home.path / "pipe.json"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        cli("export", "-o", pipe)
        assert reader.read() == b"[]\n"
    assert stat.S_ISFIFO(pipe.stat().st_mode)
    cli("export", "--format", "json", "-o", home.workspace.database, code=2)
