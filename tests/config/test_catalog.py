import subprocess
import sys

import pytest

from bylgja.config.catalog import heading, source_names
from bylgja.config.jsonfile import read_json
from bylgja.crawl.sources import select_sources
from bylgja.model.errors import ConfigError, UsageError


@pytest.fixture
def workspace(home):
    home.config("a", {"vertical": "dmc", "org": "acme", "schedule": {"priority": "high"}})
    home.config("off", {"vertical": "dmc", "enabled": False})
    home.config("idle", {"vertical": "dining", "enabled": False})
    home.config("z", {"vertical": ["not", "text"], "schedule": {"priority": {}}})
    (home.path / "configs/broken.json").write_text('{"vertical": "dmc",}')
    return home.workspace


def test_only_visible_json_files_at_the_top_are_sources(home):
    for name in ("b.json", "a.json", ".a.json", "a.json~", "more/c.json", "d.json/e.json"):
        (home.path / "configs" / name).parent.mkdir(exist_ok=True)
        (home.path / "configs" / name).touch()
    assert source_names(home.workspace) == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1,\n}', "remove the comma"),
        ('{"a": 1\n "b": 2}', "line 2, column 2: not valid JSON: a comma"),
        ('{"a": "\\d+"}', "backslash must be doubled"),
        ("{'a': 1}", "straight double quotes"),
        ("{“a”: 1}", "straight double quotes"),
        ('{// why\n"a": 1}', "no comments"),
        ('{"a": True}', "true, false or null"),
        ('{"a": ${X}}', "variable in quotes"),
        ('{\u00a0"a": 1}', "invisible character"),
        ('{"a": {', "ends too early"),
        ('{"f": {"a": 1, "a": 2}}', "f.a: is written twice"),
        ('{"a": [NaN]}', r"a\[0\]: nan"),
        ('{"a": 1e999}', "a: inf"),
        ('{"a": "\\ud800"}', "not text"),
        pytest.param('{"a": ' + "9" * 5000 + "}", "thousands of digits", id="long"),
        pytest.param('{"a":' * 50 + "1" + "}" * 50, "nested deeper", id="deep"),
        pytest.param("[" * 100_000, "nested deeper", id="deeper"),
        ("```json\n{}\n```", "remove the ``` lines"),
        ("[]", "one JSON object"),
        (" \n", "is empty"),
    ],
)
def test_a_slip_in_json_is_named_with_its_fix(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(ConfigError, match=message):
        read_json(tmp_path / "a.json")


def test_a_heading_is_read_as_far_as_it_goes(workspace):
    a, z, broken, gone = (heading(workspace, name) for name in ("a", "z", "broken", "gone"))
    assert (a.vertical, a.org, a.priority, a.enabled) == ("dmc", "acme", "high", True)
    assert (z.vertical, z.priority) == (None, "normal")
    assert (broken.vertical, gone.vertical) == ("dmc", None)


@pytest.mark.parametrize(
    ("names", "vertical", "chosen"),
    [
        (["all"], None, ["a", "broken", "z"]),
        (["z", "off", "z"], None, ["z", "off"]),
        (["off", "all", "a"], None, ["off", "a", "broken", "z"]),
        ([], "dmc", ["a", "broken"]),
    ],
)
def test_broken_sources_are_selected_and_disabled_ones_only_by_name(
    workspace, names, vertical, chosen
):
    assert select_sources(workspace, names, vertical) == chosen


@pytest.mark.parametrize(
    ("names", "vertical", "advice"),
    [
        (["brokn"], None, "Did you mean 'broken'"),
        (["../configs/a"], None, "Did you mean 'a'"),
        ([], "DMC", "Did you mean 'dmc'"),
        ([], "dining", "idle. Enable one"),
        ([], None, "--source all"),
    ],
)
def test_a_selection_of_nothing_says_what_to_do(workspace, names, vertical, advice):
    with pytest.raises(UsageError, match=advice):
        select_sources(workspace, names, vertical)


def test_all_in_an_empty_workspace_points_to_init(home):
    with pytest.raises(UsageError, match="bylgja init"):
        select_sources(home.workspace, ["all"], None)


def test_choosing_sources_imports_no_slow_library():
    code = "import sys, bylgja.crawl.sources, bylgja.practice.serving; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"jsonschema", "dotenv", "lxml", "requests", "http.server"} & set(loaded)
