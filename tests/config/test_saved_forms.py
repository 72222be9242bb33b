"""Files as editors save them and as people paste them, through the commands that use them."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bylgja.config.textfile import TextFile
from bylgja.config.workspace import SETTINGS
from bylgja.crawl.sources import checked_source
from bylgja.cron.install import forget_log_dir, record_log_dir
from bylgja.extract.formats.headings import csv_objects
from bylgja.extract.formats.packing import is_data_file
from bylgja.library.importing import read_import
from bylgja.model.fetching import Page

CONFIG = """{
  "name": "Café",
  "sources": [{"url": "http://127.0.0.1:1/"}],
  "fields": {"price": {"selector": "b"}},
  "key": [
    "price"
  ],
  "schedule": {"enabled": true, "every": "1h"}
}
"""
FORMS = {
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: f"\ufeff{text}".replace("\n", "\r").encode("utf-16-be"),
    "joined": lambda text: text.replace("\n", "\r\n", 1).encode() + b"\x1a",
}
each_form = pytest.mark.parametrize("saved", FORMS.values(), ids=FORMS)


def write(home, name, content):
    file = home.path / name
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(content)
    return file


@given(
    st.text("a \n\r\ufeff\x1a", max_size=12), st.sampled_from(["utf-8", "utf-16-le", "utf-32-be"])
)
def test_an_edit_that_changes_nothing_gives_the_same_bytes(content, encoding):
    file = TextFile(content, encoding)
    assert file.encode(file.text) == content.encode(encoding)


@each_form
def test_the_commands_that_edit_a_config_change_only_what_they_must(home, saved):
    file = write(home, "configs/shop.json", saved(CONFIG))
    home.cli("schedule", "disable", "shop")
    home.cli("source", "rename-field", "shop", "price", "cost")
    home.cli("source", "retire", "shop")
    edited = CONFIG.replace("true", "false").replace("price", "cost")
    assert file.read_bytes() == saved(edited.replace('"1h"}', '"1h"},\n  "retired": true'))


@each_form
def test_schedule_yaml_and_the_env_file_stay_as_they_were_saved(home, saved):
    write(home, "configs/shop.json", CONFIG.encode())
    text = "# Café\nschedules:\n  a:\n    source: shop  # ours\n    every: 1h\n"
    file = write(home, "schedule.yaml", saved(text))
    home.cli("schedule", "disable", "a")
    assert file.read_bytes() == saved(f"{text}    enabled: false\n")
    file = write(home, ".env", before := saved("# Café\nA=1\n"))
    record_log_dir(home.workspace, home.path / "elsewhere")
    assert home.workspace.log_dir == home.path / "elsewhere"
    forget_log_dir(home.workspace)
    assert file.read_bytes() == before


@each_form
def test_json_lines_are_told_from_json(saved):
    assert is_data_file(Page("http://a.example/a.jsonl", saved('{"a": 1}\n{"a": 2}\n')))
    assert not is_data_file(Page("http://a.example/a.jsonl", saved('{\n"a": 1\n}\n')))


def test_a_code_fence_around_a_list_or_a_table_is_no_value(home):
    table = "```csv\nurl\nhttps://a.example/\n```\n"
    file = write(home, "list.csv", table.encode())
    origin = {
        "url_template": "http://127.0.0.1:1/?q={q}",
        "each": {"q": {"file": "list.csv", "column": "url"}},
    }
    home.config("shop", json.loads(CONFIG) | {"sources": [origin]})
    [each] = checked_source(home.workspace, "shop").origins[0].each
    assert each.values == ("https://a.example/",)
    assert [each.url for each in read_import(file)[0]] == ["https://a.example/"]
    assert csv_objects(table) == [{"url": "https://a.example/"}]


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        (".env", b"```sh\nA=1\n```\n", "remove the ``` lines"),
        ("schedule.yaml", b"```yaml\nschedules:\n```\n", "remove the ``` lines"),
        ("hook.py", b"```python\ndef f(a, b): ...\n```\n", "remove the ``` lines"),
        ("hook.py", "def f(a, b): ...".encode("utf-16"), "Save the file as UTF-8"),
    ],
)
def test_a_refusal_names_the_cause(home, name, content, advice):
    write(home, "hook.py", b"def f(a, b): ...")
    home.config("shop", json.loads(CONFIG) | {"transform": "hook.py:f"})
    write(home, name, content)
    result = home.cli("validate", code=2)
    assert advice in result.stdout + result.stderr


def test_validate_warns_of_a_misspelt_setting_and_of_a_file_that_notepad_renamed(home):
    home.config("shop", json.loads(CONFIG))
    write(home, ".env", b"BYLGJA_ALERT_URL=x\nbylgja_db=y\nBYLGJA_SHOP_KEY=z\nBYLGJA_MAX_RUNS=2\n")
    write(home, ".env.txt", b"")
    shown = home.cli("validate").output
    assert re.findall(r"Did you mean '(\w+)'", shown) == ["BYLGJA_ALERT_URLS", "BYLGJA_DB"]
    assert "Rename it to .env." in shown


def test_the_list_of_settings_is_what_the_code_reads():
    files = (Path(__file__).parents[2] / "bylgja").rglob("*.py")
    names = {name for file in files for name in re.findall(r'"(BYLGJA_\w+)"', file.read_text())}
    assert names == set(SETTINGS)
