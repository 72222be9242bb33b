"""A table's rows become objects by heading, however the table was saved."""

import csv
import io
from random import Random

import pytest

from bylgja.extract.errors import ParseError
from bylgja.extract.formats import pdf
from bylgja.extract.formats.headings import Columns, csv_objects, objects, split_rows
from bylgja.extract.formats.tables import file_lines
from bylgja.extract.jsondata import JsonPath
from bylgja.practice.files import pdf_of

ROWS = [{"name": "Café", "price": "1,5"}, {"name": "Tea", "price": None}]
PLAIN = 'name,price\nCafé,"1,5"\nTea,\n'


def read(raw, *names):
    columns = Columns(names, names)
    found = objects(split_rows(file_lines(io.BytesIO(raw)), columns), columns)
    return [{name: row[name] for name in names} for row in found]


@pytest.mark.parametrize(
    "raw",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.encode("cp1252"),
        PLAIN.replace("Tea,", "Tea,#DIV/0!").encode(),
        PLAIN.replace("\n", "\r").encode(),
        (PLAIN.replace("\n", "\r\n\r\n") + "\x1a").encode(),
        "sep=;\nname;price\nCafé;1,5\nTea;\n".encode(),
        " NAME \t Price:\nCafé\t1,5\nTea\n".encode(),
        f"Price list\nExported,today\n,\n{PLAIN}name,price\n".encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(raw):
    assert read(raw, "name", "price") == ROWS


def test_empty_and_repeated_headings_are_numbered():
    assert csv_objects("Title\n,a,a\n1,2,3\n") == [{"column_1": "1", "a": "2", "a_3": "3"}]


@pytest.mark.parametrize("seed", range(40))
def test_whatever_the_csv_module_writes_is_read_back(seed):
    dice, text, names = Random(seed), io.StringIO(), ("a", "b", "c")
    rows = [
        {name: "".join(["x", *dice.choices(',;| é"\n', k=4), "y"]) for name in names}
        for _ in range(dice.randint(1, 30))
    ]
    writer = csv.DictWriter(text, names, delimiter=dice.choice(",;\t|"))
    writer.writeheader()
    writer.writerows(rows)
    assert read(text.getvalue().encode(), *names) == rows


@pytest.mark.parametrize("heading", ["Unit price", "Price (€)", "Größe", "No. of staff", "% off"])
def test_a_heading_with_spaces_or_accents_is_a_path(heading):
    assert JsonPath(heading).search({heading: 1}) == 1


@pytest.mark.parametrize("path", ["a || b", "length (b)", " b ", "b | @", "c .d"])
def test_a_valid_path_with_spaces_keeps_its_meaning(path):
    assert JsonPath(path).search({"b": "x", "c": {"d": "x"}}) in ("x", 1)


def test_a_pdf_with_too_many_pages_or_no_text_is_refused(monkeypatch):
    monkeypatch.setattr(pdf, "MOST_PAGES", 2)
    with pytest.raises(ParseError, match="has 3 pages, and the limit is 2"):
        pdf.read_pdf(pdf_of([["a"]] * 3))
    with pytest.raises(ParseError, match="has no text"):
        pdf.read_pdf(pdf_of([[]]))
