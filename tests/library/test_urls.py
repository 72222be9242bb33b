import json

import pytest

from bylgja.crawl.sources import checked_source, select_sources
from bylgja.library.urls import add_urls, list_tags, list_urls
from bylgja.model.errors import ConfigError

A, B, C = "https://www.shop.example/a", "https://eu.shop.example/b", "https://myshop.example/c"


@pytest.fixture
def filled(home):
    add_urls(home.workspace, [A, B], ["lamps"])
    add_urls(home.workspace, [C], ["desks"])


def urls(home, *tags, **paging):
    return [each.url for each in list_urls(home.workspace, tags, **paging)]


def routes(home):
    return [each.route for each in list_urls(home.workspace)]


def test_tags_select_the_urls_that_have_any_of_them(each_store, home, filled):
    assert urls(home, "Desks", "domain:shop.example") == [A, C]
    assert urls(home, "lamps", "domain:shop.example") == [A, B]
    assert urls(home, "' OR 1=1 --") == []
    assert urls(home, limit=1, offset=1) == [B]


def test_urls_are_tagged_untagged_and_removed(each_store, home, cli, filled):
    cli("urls", "tag", "myshop.example/c", "sale")
    cli("urls", "tag", "--having", "lamps", "--tag", "sale")
    cli("urls", "untag", A, "--tag", "sale")
    assert urls(home, "sale") == [B, C]
    cli("urls", "remove", "--having", "sale")
    add_urls(home.workspace, [B])
    assert list_tags(home.workspace) == {
        "lamps": 1,
        "domain:eu.shop.example": 1,
        "domain:shop.example": 1,
    }


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["remove", A, "shop.example/other"], "not in the library"),
        (["remove"], "Name the URLs"),
        (["remove", "--having", " "], "blank"),
        (["remove", "--having", "lamp"], "Did you mean 'lamps'"),
        (["untag", A, "--tag", "domain:shop.example"], "host sets"),
        (["tag", A], "Name a tag"),
        (["add", "lamp"], "not a URL"),
    ],
)
def test_a_mistaken_edit_changes_nothing(home, cli, filled, args, cause):
    before = list_urls(home.workspace)
    assert cause in cli("urls", *args, code=2).stderr
    assert list_urls(home.workspace) == before


def test_a_url_goes_to_the_longest_route_and_else_to_the_star(home, cli, routed, filled):
    routed("shop", "Domain:WWW.Shop.Example")
    assert routes(home) == ["shop", "shop", None]
    assert f"No route for 1 URL, so not crawled: {C}" in cli("urls", "list").stderr
    routed("any", "*")
    routed("west", "domain:eu.shop.example")
    assert routes(home) == ["shop", "west", "any"]
    assert checked_source(home.workspace, "shop").routes == ("domain:shop.example",)


def test_the_urls_of_a_broken_config_do_not_fall_to_the_star(home, routed, filled):
    routed("any", "*")
    file = routed("shop", "https://shop.example/")
    with pytest.raises(ConfigError, match=r'routes\[0\].*Write "domain:shop.example"'):
        checked_source(home.workspace, "shop")
    assert routes(home) == ["shop", "shop", "any"]
    file.write_text(file.read_text() + ",")
    assert routes(home) == ["shop", "shop", "any"]


def test_validate_warns_of_two_configs_with_one_route(cli, routed):
    routed("one", "domain:shop.example")
    routed("two", "domain:www.shop.example")
    assert "two.json has 'domain:shop.example' too" in cli("validate").output


def test_a_config_with_only_routes_is_left_out_of_all_and_of_its_vertical(home, routed):
    routed("any", "*", vertical="retail")
    home.config("shop", {"sources": [{"url": "http://127.0.0.1/"}], "vertical": "retail"})
    assert select_sources(home.workspace, ["all"], None) == ["shop"]
    assert select_sources(home.workspace, [], "retail") == ["shop"]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--library"], "No route for 1 URL"),
        (["--tag", "lamps"], '"enabled": false'),
        (["--tag", "desk"], "Did you mean 'desks'"),
        (["--library", "--workflow", "shap"], "Did you mean 'shop'"),
        (["--library", "--no-deep-crawl"], "listings only"),
        (["--library", "--source", "shop"], "Say what to crawl"),
        (["--source", "all"], "crawl --library"),
    ],
)
def test_a_crawl_that_would_fetch_nothing_says_why(cli, routed, filled, args, cause):
    routed("shop", "domain:shop.example", enabled=False)
    assert cause in cli("crawl", *args, code=2).stderr
    assert json.loads(cli("runs", "--json").stdout) == []
