"""`extends` and `vars`: how configs merge, and that every reader and writer goes by the result."""

import json
import os
from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bylgja.config.catalog import heading, source_names
from bylgja.config.inheritance import last_edited_at, read_config
from bylgja.config.jsonedit import Edit
from bylgja.config.overrides import apply_override
from bylgja.config.schedule.loader import load_timetable
from bylgja.crawl.sources import checked_source
from bylgja.cron.warnings import _only_in_shell
from bylgja.practice.serving import choose_look
from bylgja.schedule.idle import inputs_digest
from tests.support.ports import furnish

BASE = {
    "vertical": "retail",
    "routes": ["domain:${HOST}"],
    "sources": [{"url": "https://${HOST}/all"}],
    "listing": {"link_selector": "${LINK:-a.item}"},
    "fields": {"title": {"selector": "h1"}, "price": {"selector": ".price", "type": "number"}},
}
SHOP = {"extends": "base/shop.json", "vars": {"HOST": "a.example"}}


def write(home, name, document):
    file = home.path / "configs" / f"{name}.json"
    file.parent.mkdir(exist_ok=True)
    file.write_text(document if isinstance(document, str) else json.dumps(document))
    return file


@pytest.fixture
def shop(home):
    write(home, "base/shop", BASE)
    return write(home, "a", SHOP)


def errors(home, *args):
    found = home.json("validate", *args, code=2)
    return {
        (os.path.relpath(each["file"], home.path / "configs"), error["where"]): error["message"]
        for each in found
        for error in each["errors"]
    }


def test_objects_merge_lists_replace_and_null_removes(home, shop):
    own = {"sources": [{"url": "https://b.example/"}], "vertical": None}
    write(home, "a", SHOP | own | {"fields": {"title": None, "price": {"selector": "b"}}})
    source = checked_source(home.workspace, "a")
    assert [(f.name, f.selectors, f.type) for f in source.fields] == [("price", ("b",), "number")]
    assert ([o.url for o in source.origins], source.vertical) == (["https://b.example/"], None)
    assert source_names(home.workspace) == ["a"]


def test_a_later_base_wins_and_a_shared_one_is_applied_once(home):
    write(home, "base/root", {"name": "root", "org": "root"})
    write(home, "base/x", {"extends": "base/root.json", "name": "x", "vertical": "x"})
    write(home, "base/y", {"extends": "base/root.json", "vertical": "y"})
    file = write(home, "a", {"extends": ["base/x.json", "base/y.json"]})
    assert read_config(file).document == {"name": "x", "org": "root", "vertical": "y"}


def test_vars_come_ahead_of_the_environment_and_may_use_it(home, shop):
    home.env |= {"HOST": "wrong.example", "A_VALUE": "s3cret-value"}
    own = {"HOST": "${SUB}.example", "SUB": "a", "TOKEN": "${A_VALUE}", "LEAST": 3}
    more = {"request": {"headers": {"X-T": "${TOKEN}"}}, "health": {"min_items": "${LEAST}"}}
    write(home, "a", SHOP | more | {"vars": own})
    source = checked_source(home.workspace, "a")
    assert (source.origins[0].url, source.routes) == (
        "https://a.example/all",
        ("domain:a.example",),
    )
    assert (source.listing.link_selector, source.health.min_items) == ("a.item", 3)
    assert source.request.headers == {"X-T": "s3cret-value"}
    assert "s3cret" not in source.secrets.mask("it is s3cret-value")
    assert {"A_VALUE", "HOST"}.intersection(_only_in_shell(home.workspace)) == {"A_VALUE"}


@pytest.mark.parametrize(
    ("own", "where", "words"),
    [
        ({"extends": "a.json"}, "extends", "circle: a.json → a.json"),
        ({"extends": "base/shpo.json"}, "extends", "Did you mean 'base/shop.json'"),
        ({"extends": ["../x.json"]}, "extends[0]", "not inside configs/"),
        ({"extends": 5}, "extends", "must be a path"),
        ({"vars": ["HOST"]}, "vars", "must hold"),
        ({"vars": {"A B": "x"}}, "vars.A B", "cannot name a variable"),
        ({"fields": {"price": {"type": "numbr"}}}, "fields.price.type", "number"),
    ],
)
def test_a_fault_in_the_source_s_own_file_is_reported_there(home, shop, own, where, words):
    write(home, "a", SHOP | own)
    [(place, message)] = errors(home, "a").items()
    assert place == ("a.json", where) and words in message


def test_a_fault_in_a_base_is_reported_there_and_fails_its_sources(home, shop):
    assert home.json("health")[0]["cause"] is None
    write(home, "base/shop", BASE | {"fields": {"title": {"selector": "h1["}}})
    write(home, "a", SHOP | {"fields": {"title": {"required": True}}})
    expected = {("base/shop.json", "fields.title.selector"), ("a.json", "extends")}
    assert errors(home).keys() == errors(home, "configs/base/shop.json").keys() == expected
    assert "configs/base/shop.json" in home.json("health", code=1)[0]["detail"]


def test_a_source_stays_in_its_vertical_while_it_or_its_base_is_broken(home, shop):
    write(home, "a", json.dumps(SHOP)[:-1])
    assert heading(home.workspace, "a").vertical == "retail"
    write(home, "a", SHOP)
    write(home, "base/shop", json.dumps(BASE)[:-1])
    found = heading(home.workspace, "a")
    assert (found.vertical, found.routes) == ("retail", ("domain:a.example",))


def test_show_prints_the_merged_config_without_secrets(home, shop):
    home.env["SHOP_PASSWORD"] = "from-the-environment"
    request = {"headers": {"X-Api-Key": "abc", "X-Pass": "${SHOP_PASSWORD}"}}
    own = {"vars": {"HOST": "a.example", "TOKEN": "t0ken-in-vars"}, "request": request}
    write(home, "a", SHOP | own | {"sources": [{"url": "https://${HOST}/${TOKEN}/"}]})
    shown = json.loads(home.cli("validate", "--show", "a").stdout)
    assert (shown["fields"], shown["sources"]) == (
        BASE["fields"],
        [{"url": "https://a.example/${TOKEN}/"}],
    )
    assert list(shown["request"]["headers"].values()) == ["${HEADER_X_API_KEY}", "${SHOP_PASSWORD}"]


def test_an_inherited_schedule_is_seen_and_is_edited_in_the_source_s_own_file(home, shop):
    digest = inputs_digest(home.workspace)
    os.utime(shop, (0, 0))
    base = write(home, "base/shop", BASE | {"schedule": {"frequency": "daily", "enabled": False}})
    assert inputs_digest(home.workspace) != digest and last_edited_at(shop).year > 1970
    before = base.read_bytes()
    home.cli("schedule", "enable", "a")
    assert load_timetable(home.workspace).find("a").enabled
    assert json.loads(shop.read_text()) == SHOP | {"schedule": {"enabled": True}}
    home.cli("schedule", "remove", "a")
    assert not load_timetable(home.workspace).schedules and base.read_bytes() == before


@pytest.mark.usefixtures("runs_in_process")
def test_repair_writes_to_the_source_s_own_file(home):
    furnish(home)
    base = write(home, "base/shop", (home.path / "configs/shop.json").read_text())
    own, before = write(home, "shop", {"extends": "base/shop.json"}), base.read_bytes()
    home.crawl("shop")
    choose_look(home.workspace, None, True)
    home.cli("repair", "--source", "shop", "--apply")
    assert base.read_bytes() == before and "fields" in json.loads(own.read_text())
    run = home.crawl("shop")
    assert (run["status"], run["records_changed"]) == ("success", 0)


KEYS = st.sampled_from("abc")
VALUES = st.recursive(
    st.integers(0, 3),
    lambda inner: st.dictionaries(KEYS, inner) | st.lists(st.dictionaries(KEYS, inner), max_size=2),
    max_leaves=6,
)


def objects_in(value, path=()):
    if isinstance(value, dict):
        yield path, value
    if not isinstance(value, int):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from objects_in(each, (*path, key))


@given(st.dictionaries(KEYS, VALUES), st.dictionaries(KEYS, VALUES), st.data())
def test_an_override_has_the_effect_of_editing_the_merged_config(tmp_path_factory, base, own, data):
    folder = tmp_path_factory.getbasetemp() / "overrides"
    (folder / "base").mkdir(parents=True, exist_ok=True)
    (folder / "base/b.json").write_text(json.dumps(base))
    own = {"extends": "base/b.json", **own}
    wanted = deepcopy(read_config(folder / "a.json", own=own).written)
    path, part = data.draw(st.sampled_from(list(objects_in(wanted))))
    key, value = data.draw(KEYS), data.draw(st.none() | VALUES)
    part[key] = value
    if value is None:
        del part[key]
    text = apply_override(json.dumps(own), base, Edit(path, {key: value}))
    assert read_config(folder / "a.json", own=json.loads(text)).written == wanted


@pytest.mark.parametrize("text", ['{"extends": "a.json"}', '{"extends": "a.json",,}'])
def test_a_source_can_be_extended_but_keeps_whether_and_when_it_runs(home, shop, text):
    write(home, "a", SHOP | {"enabled": False, "retired": True, "schedule": {"cron": "0 6 * * *"}})
    write(home, "b", text)
    found = heading(home.workspace, "b")
    assert (found.vertical, found.enabled, found.is_retired) == ("retail", True, False)
    assert "b" not in load_timetable(home.workspace).schedules


@pytest.mark.parametrize(
    "command", ["repair --source a --apply", "source rename a c", "source rename-field a price p"]
)
def test_a_source_that_others_extend_is_not_edited(home, shop, command):
    write(home, "b", {"extends": "a.json", "vars": {"HOST": "b.example"}})
    assert checked_source(home.workspace, "b").origins[0].url == "https://b.example/all"
    assert "is also the base of b" in home.cli(*command.split(), code=2).stderr
    assert json.loads(shop.read_text()) == SHOP
