"""Data files as sources: what a crawl stores, what it refuses, and what it asks the site for."""

import gzip
import io
import json
import sys
import zipfile

import pytest
from openpyxl import Workbook

from bylgja.crawl import writer
from bylgja.extract.listing import rows as row_pages
from bylgja.fetch import spooling
from bylgja.practice.files import pdf_of
from bylgja.store import scratch
from tests.support.shop import crawl_here
from tests.support.site import Reply

FIELDS = {"sku": {"path": "SKU"}, "price": {"path": "Unit price", "type": "number"}}
PRICES = {f"s{number}": number + 0.5 for number in range(10)}


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    """Ten rows then take the paths that a million do."""
    monkeypatch.setattr(row_pages, "ROWS_A_PAGE", 3)
    monkeypatch.setattr(spooling, "HEAD_BYTES", 40)
    monkeypatch.setattr(scratch, "KEYS_IN_MEMORY", 4)
    monkeypatch.setattr(scratch, "ITEMS_IN_MEMORY", 2)
    monkeypatch.setattr(writer, "_WRITTEN_AT_ONCE", 2)


def csv(prices=PRICES, header="SKU,Unit price"):
    return "".join(f"{line}\n" for line in (header, *(f"{k},{v}" for k, v in prices.items())))


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def workbook(**sheets):
    book, file = Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def configure(home, site, path="/p.csv", origin=None, **keys):
    origins = [{"url": site.url(path), **(origin or {})}]
    home.config("rows", {"sources": origins, "fields": FIELDS, "key": ["sku"], **keys})


def crawl(home, **options):
    return crawl_here(home, "rows", **options)


def prices(home):
    return {each["sku"]: each["price"] for each in home.records()}


def statuses(site):
    return [visit.status for visit in site.visits if visit.path != "/robots.txt"]


@pytest.fixture
def stored(home, site):
    site["/p.csv"] = csv()
    configure(home, site)
    assert crawl(home).records_added == 10


SHEET = [("Prices",), (), ("SKU", "Unit price"), *PRICES.items()]
LINES = "".join(json.dumps({"SKU": k, "Unit price": v}) + "\n" for k, v in PRICES.items())
HALVES = {"a/1.csv": csv(dict([*PRICES.items()][:5])), "a/2.csv": csv(dict([*PRICES.items()][5:]))}
FILES = {
    "ending": ("/p.csv?day=1", csv(), {}),
    "type": ("/export", Reply(csv(), headers={"Content-Type": "text/csv"}), {}),
    "format": ("/export", csv(), {"format": "csv"}),
    "gzip": ("/p.csv.gz", gzip.compress(csv().encode()), {}),
    "encoded": (
        "/p.csv",
        Reply(gzip.compress(csv().encode()), headers={"Content-Encoding": "gzip"}),
        {},
    ),
    "jsonl": ("/p.jsonl", LINES, {}),
    "xlsx": ("/export", workbook(Notes=[("About",), ("Us",)], Prices=SHEET), {}),
    "sheet": ("/p.xlsx", workbook(Old=[*SHEET[:3], ("x", 1)], New=SHEET), {"sheet": "new"}),
    "zip": ("/p.zip", zipped({"p.csv": csv(), "README.txt": "Hi", "__MACOSX/._p.csv": "x"}), {}),
    "members": ("/p.zip", zipped({**HALVES, "b/3.csv": "x"}), {"member": "a/*.csv"}),
}


@pytest.mark.parametrize("kind", FILES)
def test_each_row_is_a_record_and_an_unchanged_file_is_not_downloaded_again(home, site, kind):
    path, site[path], origin = FILES[kind]
    site.etags = True
    configure(home, site, path, origin)
    first, second = crawl(home), crawl(home)
    assert (first.status, first.complete, first.records_added) == ("success", True, 10)
    assert (second.status, second.complete, second.records_updated) == ("success", True, 10)
    assert prices(home) == PRICES
    assert statuses(site) == [200, 304]


def test_keeping_the_copy_does_not_disturb_the_reading_of_a_long_file(home, site):
    site.etags, site["/p.csv"] = True, csv() + f"s0,0.5{' ' * 1000}\n" * 300 + "last,1\n"
    configure(home, site)
    assert crawl(home).records_added == 11


@pytest.mark.parametrize("body", ['[{"SKU": "a"}]', '{"SKU": "a"}\n', '[\n{"SKU": "a"}\n]\n'])
@pytest.mark.parametrize("path", ["/p.csv", "/p.jsonl"])
def test_json_under_the_name_of_a_file_is_still_json(home, site, path, body):
    site[path] = body + " " * 100
    configure(home, site, path, listing={"items_path": "@"})
    assert crawl(home).status == "success"
    assert prices(home) == {"a": None}


def test_a_config_that_reads_a_csv_as_text_still_does(home, site):
    site["/p.csv"] = Reply(csv(), headers={"Content-Type": "text/csv"})
    fields = {"third": {"selector": "body", "pattern": "s2,(\\S+)"}}
    home.config("rows", {"sources": [{"url": site.url("/p.csv")}], "fields": fields})
    crawl(home)
    assert [each["third"] for each in home.records()] == ["2.5"]


@pytest.mark.parametrize(
    ("items_path", "skus"), [("[?SKU=='s8']", ["s8"]), ("[-2:]", ["s8", "s9"]), ("[0]", ["s0"])]
)
def test_items_path_applies_to_the_whole_file(home, site, items_path, skus):
    site["/p.csv"] = csv()
    configure(home, site, listing={"items_path": items_path})
    assert crawl(home).complete
    assert sorted(prices(home)) == skus


CHEAP = dict.fromkeys(PRICES, 1)
BAD_FILES = {
    "error page": ("<!doctype html><h1>Oops</h1>", "a web page came in place of the file"),
    "block page": ("<html><title>Access denied</title>", "block page"),
    "error text": ("Service is down\n", "has no column 'SKU' or 'Unit price'"),
    "renamed": (csv(CHEAP, "SKU,Cost"), "no column 'Unit price'. Its columns are: SKU, Cost"),
    "cut gzip": (gzip.compress(csv(CHEAP).encode())[:-5], "cut short or damaged"),
    "cut zip": (zipped({"p.csv": csv(CHEAP)})[:-30], "cut short or damaged"),
    "bomb": (gzip.compress(csv(CHEAP).encode() + b"\n" * 9000), "more than 5,000 bytes"),
    "zip bomb": (zipped({"p.csv": csv(CHEAP) + "\n" * 9000}), "more than 5,000 bytes"),
    "too large": (csv(CHEAP) + "\n" * 9000, "over the limit of 5,000 (request.max_bytes)"),
    "two members": (zipped(HALVES), 'set "member"'),
    "emptied column": (csv(dict.fromkeys(PRICES, "")), "price on 10 of 10"),
    "empty": ("", "the file is empty"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_changes_no_record(home, site, stored, kind):
    site["/p.csv"], words = BAD_FILES[kind]
    configure(home, site, request={"max_bytes": 5000})
    for run in crawl(home), crawl(home):
        assert run.status == "failed"
        assert words in run.detail
    assert prices(home) == PRICES


@pytest.mark.parametrize("ending", ["s7,7", "s7", 's7,"7', "s7,7,5\n"])
def test_a_row_that_is_cut_or_shifted_is_left_out_and_nothing_is_removed(
    home, site, stored, ending
):
    site["/p.csv"] = csv().partition("s7")[0] + ending
    for run in crawl(home), crawl(home):
        assert (run.status, run.complete, run.records_updated) == ("partial", False, 7)
        assert [error.kind for error in run.errors] == ["bad_row"]
    assert prices(home) == PRICES


def test_a_row_that_has_left_is_removed_by_the_second_run_even_on_a_304(home, site, stored):
    site.etags = True
    site["/p.csv"] = csv().partition("s7")[0]
    assert [crawl(home).records_removed for _ in range(2)] == [0, 3]
    assert statuses(site)[1:] == [200, 304]
    assert len(prices(home)) == 7


def test_a_304_after_a_capped_run_or_an_edit_still_gives_every_record(home, site):
    site.etags, site["/p.csv"] = True, csv()
    configure(home, site)
    assert crawl(home, max_items=4).records_added == 4
    assert crawl(home).records_added == 6
    configure(home, site, fields={**FIELDS, "text": {"path": "unit_price"}})
    assert crawl(home, mode="incremental").records_changed == 10
    assert crawl(home, mode="incremental").records_skipped == 10
    assert crawl(home, refetch=True).status == "success"
    assert statuses(site) == [200, 304, 304, 304, 200]


def test_after_an_interruption_the_stored_rows_are_skipped_unless_they_changed(
    home, site, monkeypatch
):
    site["/p.csv"] = csv()
    configure(home, site)
    with monkeypatch.context() as patch:
        saved, save = [], writer.Writer.save
        patch.setattr(writer.Writer, "save", lambda *args: saved.append(save(*args)))
        patch.setattr(
            "bylgja.crawl.stopping.Stopper.reason", property(lambda _: saved and "signal")
        )
        assert crawl(home).records_added == 3
    site["/p.csv"] = csv({**PRICES, "s0": 0.75})
    run = crawl(home)
    assert (run.records_skipped, run.records_changed, run.records_added) == (2, 1, 7)
    assert run.complete


@pytest.mark.parametrize(("pick", "wanted"), [("first", "/new.csv"), ("last", "/old.csv")])
def test_follow_picks_one_file_and_keeps_no_copy_of_an_earlier_one(home, site, pick, wanted):
    site.etags = True
    site["/new.csv"] = site["/old.csv"] = site["/older.csv"] = csv()
    configure(home, site, "/", {"follow": [{"link_selector": "a", "pick": pick}]})
    for index in ("<a href=older.csv>1</a>", "<a href=new.csv>2</a><a href=old.csv>1</a>"):
        site["/"] = index
        assert crawl(home).records_processed == 10
    assert site.paths()[-2:] == ["/", wanted]
    assert len(list(home.path.glob("data/pages/rows/*.copy"))) == 1


def test_numbered_files_end_where_one_repeats(home, site):
    site["/1.csv"], site["/2.csv"] = HALVES.values()
    site["/3.csv"] = site.pages["/2.csv"]
    origins = [{"url_template": site.url("/{n}.csv")}]
    home.config("rows", {"sources": origins, "fields": FIELDS, "key": ["sku"]})
    run = crawl(home)
    assert (run.complete, run.records_added, run.requests) == (True, 10, 4)


def test_a_secret_in_a_file_is_kept_nowhere(home, site):
    site.etags, site["/p.csv?key=sesame-12345"] = True, csv() + "sesame-12345,1\n"
    home.env["API_KEY"] = "sesame-12345"
    configure(home, site, "/p.csv?key=${API_KEY}")
    assert crawl(home).records_added == 11
    files = [each for each in home.path.rglob("*") if each.is_file()]
    assert not [each for each in files if b"sesame-12345" in each.read_bytes()]


def test_preview_shows_rows_live_and_from_saved_pages(home, site, stored):
    for options in ((), ("--saved",)):
        shown = home.json("preview", "--source", "rows", *options)
        price = shown["records"][1]["fields"]["price"]
        assert (price["value"], price["matches"]) == (1.5, 1)
    site["/p.csv"] = csv(header="SKU,Cost")
    assert "no column 'Unit price'" in home.cli("preview", "--source", "rows", code=None).output


PDF_FIELDS = {"title": {"path": "lines[0]"}, "total": {"path": "pages[-1]", "pattern": r"\d+"}}
PDF = pdf_of([["Café minutes", "Present: 3"], ["Total 42"]])


@pytest.mark.parametrize(
    "keys",
    [
        lambda site: {"sources": [{"url": site.url("/doc")}]},
        lambda site: {"sources": [{"url": site.url("/doc"), "format": "pdf"}]},
        lambda site: {"sources": [{"url": site.url("/")}], "listing": {"link_selector": "a"}},
        lambda site: {"sources": [{"url": site.url("/"), "follow": [{"link_selector": "a"}]}]},
        lambda site: {
            "sources": [{"url": site.url("/")}],
            "listing": {"item_selector": "p"},
            "pages": {"doc": {"link_selector": "a"}},
            "fields": {
                "name": {"selector": "a"},
                **{name: {**field, "page": "doc"} for name, field in PDF_FIELDS.items()},
            },
            "key": ["name"],
        },
    ],
    ids=["source", "format", "detail", "followed", "further"],
)
def test_a_pdf_gives_its_text_and_a_cut_one_changes_nothing(home, site, keys):
    site["/"], site["/doc"] = "<p><a href=/doc>Minutes</a>", PDF
    home.config("rows", {"fields": PDF_FIELDS, **keys(site)})
    assert crawl(home).status == "success"
    site["/doc"] = PDF[:-200]
    assert "is cut short" in crawl(home).detail
    assert [(each["title"], each["total"]) for each in home.records()] == [("Café minutes", "42")]


def test_a_missing_extra_names_its_install_command(home, site, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdf", None)
    site["/doc"] = PDF
    home.config("rows", {"sources": [{"url": site.url("/doc")}], "fields": PDF_FIELDS})
    run = crawl(home)
    assert run.cause == "config"
    assert "pip install" in run.detail and "[pdf]" in run.detail


@pytest.mark.parametrize(
    ("origin", "keys", "words"),
    [
        ({"format": "csv", "sheet": "a"}, {}, "sources[0].sheet: is for xlsx"),
        ({"format": "csv"}, {"fields": {"sku": {"selector": "td"}}}, "fields.sku: is read in a"),
        ({"format": "csv"}, {"listing": {"link_selector": "a"}}, 'belongs in "follow"'),
        ({}, {"key": None}, "key: the rows have no link"),
    ],
)
def test_validate_names_keys_that_do_not_fit_a_file(home, site, origin, keys, words):
    configure(home, site, origin=origin, **keys)
    assert words in home.cli("validate", code=None).output
