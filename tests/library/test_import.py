import csv
import io
import json
import sys
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from bylgja.library.importing import read_import
from bylgja.model.errors import ConfigError
from bylgja.model.library import LibraryUrl, Rejected

A, B = "https://shop.example/a", "https://shop.example/b"
TABLE = [LibraryUrl(A, {"brand": "Café"}, ("lamps", "sale")), LibraryUrl(B)]


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "urls"
        if isinstance(content, Workbook):
            content.save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def workbook(*rows):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    return book


@pytest.mark.parametrize(
    "content",
    [
        f'url,tags,brand\n{A},"lamps,sale",Café\n{B},,\n',
        f"\ufeffURL;Tags;Brand\r\n{A};lamps, sale;Café\r\n;;\r\n{B};;\r\n",
        f"sep=;\nURL list, spring;;\n\nBRAND;Url;TAG\nCafé;{A};Lamps|Sale\n;shop.example/b\n",
        f"url\ttags\tbrand\n{A}\tlamps;sale\tCafé\n{B}".encode("utf-16"),
        f"url;tags;brand\r{A};lamps,sale;Café\r{B}".encode("cp1252"),
        f'Product URL , tags , brand,\n{A} , "lamps,sale" , Café,\n# later\n{B}',
        f"link,tag,tag,brand\n{A},lamps,sale,Café\nlink,tag,tag,brand\n{B}",
        workbook(["My URLs"], [], ["URL", "Tags", "Brand"], [A, "lamps,sale", "Café"], [], [B]),
    ],
    ids=range(8),
)
def test_a_table_reads_the_same_however_it_was_saved(file, content):
    assert read_import(file(content))[0] == TABLE


@pytest.mark.parametrize(
    "content",
    [f"{A}\n\n# a, b\nshop.example/b", f'URL\n"{A}";;\n{B},\n', workbook([None, A], [None, B])],
    ids=range(3),
)
def test_a_plain_list_needs_no_header(file, content):
    assert read_import(file(content))[0] == [LibraryUrl(A), LibraryUrl(B)]


def test_under_a_lone_header_a_comma_is_part_of_the_url(file):
    assert read_import(file(f"url\n{A},1;2"))[0] == [LibraryUrl(f"{A},1;2")]


@given(
    st.lists(st.text('ab,;"\n\t|é').map(lambda text: f"<{text}>"), min_size=1, max_size=4),
    st.sampled_from(",;\t|"),
)
def test_any_cell_that_a_csv_writer_quotes_comes_back(tmp_path_factory, notes, separator):
    text, path = io.StringIO(), tmp_path_factory.getbasetemp() / "written.csv"
    csv.writer(text, delimiter=separator).writerows([("note", "url"), *((n, A) for n in notes)])
    path.write_text(text.getvalue(), encoding="utf-8", newline="")
    assert [each.meta["note"] for each in read_import(path)[0]] == notes


def test_bad_rows_are_listed_by_line_and_the_rest_go_in(cli, file):
    path = file(
        f'url,tags\n{A},"one\ntwo"\nlamp,x\n{A}/1,"open\n,x\n{A}/2,a,b\n#REF!,\n'
        f'{B},"three"\n{A}#top,four\n{A}/3,domain:other.example\n'
    )
    result = cli("urls", "import", path, "--tag", "New", "--json", code=3)
    report = json.loads(result.stdout)
    assert [each["line"] for each in report["rejected"]] == [4, 5, 6, 7, 8, 11]
    assert (report["added"], report["repeated"]) == (2, 1)
    assert f"{path}: line 4: 'lamp' is not a URL" in result.stderr
    listed = json.loads(cli("urls", "list", "--json").stdout)
    assert {each["url"]: each["tags"][:-1] for each in listed} == {
        A: ["four", "new", "one", "two"],
        B: ["new", "three"],
    }


def test_a_second_import_updates_meta_and_doubles_nothing(each_store, cli, file):
    cli("urls", "import", file(f"url,brand,size\n{A},old,big"))
    assert "1 there already" in cli("urls", "import", file(f"url,brand\n{A},new")).stdout
    [listed] = json.loads(cli("urls", "list", "--json").stdout)
    assert listed["meta"] == {"brand": "new", "size": "big"}


def test_a_link_behind_a_cell_is_its_url_unless_the_cell_shows_one(file):
    book = workbook(["url", "added"], ["Lamp", datetime(2027, 1, 2)], [B, 7])  # noqa: DTZ001
    book.active.append([f'=HYPERLINK("{A}/3", "Third")'])
    book.active["A2"].hyperlink = book.active["A3"].hyperlink = A
    assert read_import(file(book))[0] == [
        LibraryUrl(A, {"added": "2027-01-02"}),
        LibraryUrl(B, {"added": "7"}),
        LibraryUrl(f"{A}/3"),
    ]


def test_every_sheet_of_urls_is_read_and_the_others_are_named(file):
    book = workbook(["Read me", "first"])
    for name, cell in (("One", A), ("Two", "lamp")):
        sheet = book.create_sheet(name)
        sheet.append(["url"])
        sheet.append([cell])
    (good, bad), [note] = read_import(file(book))
    assert good == LibraryUrl(A)
    assert isinstance(bad, Rejected) and str(bad).startswith("sheet Two, line 2:")
    assert "'Sheet'" in note


def test_another_code_page_is_noted_and_can_be_named(file):
    path = file(f"url;name\n{A};Лампа".encode("cp1251"))
    assert "--encoding" in read_import(path)[1][0]
    assert read_import(path, "cp1251") == ([LibraryUrl(A, {"name": "Лампа"})], [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no URLs"),
        ("url,tags\n", "holds no URLs"),
        (f"{A},lamps\n{B},sale", "no header"),
        (workbook([A, "lamps"]), "no header"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "old .xls"),
        (b"PK\x03\x04 cut short", "damaged"),
        (f'["{A}"]', "JSON"),
    ],
    ids=range(7),
)
def test_a_file_that_cannot_be_read_says_why(file, content, cause):
    with pytest.raises(ConfigError, match=cause):
        read_import(file(content))


def test_without_the_xlsx_extra_the_install_command_is_named(cli, file, monkeypatch):
    path = file(workbook([A]))
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    assert "[xlsx]" in cli("urls", "import", path, code=1).stderr


def test_lines_in_utf_8_and_in_windows_1252_may_share_a_file(file):
    joined = f"url;name\n{A};„Fuß“\n".encode("cp1252") + f"{B};中\n".encode("utf-8-sig")
    urls, [note] = read_import(file(joined))
    assert urls == [LibraryUrl(A, {"name": "„Fuß“"}), LibraryUrl(B, {"name": "中"})]
    assert note.startswith("Line 2 ")
