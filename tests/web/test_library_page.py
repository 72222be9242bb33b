import pytest

from bylgja.library.urls import add_urls, list_tags
from tests.support.ports import furnish
from tests.support.shop import FIELDS
from tests.web.clients import text_of
from tests.web.test_pages import link

URLS = ["https://a.example/Lamp_1", "https://a.example/lamp-2", "https://b.example/caf%C3%A9"]
CHOOSER = "//form[@class='chooser']"


def test_tagging_and_untagging_count_the_urls_that_changed(each_store, api, dashboard, home):
    add_urls(home.workspace, URLS)
    add_urls(home.workspace, URLS[:1], ["sale"])
    page = dashboard.submit("/urls", {"url": URLS, "verb": "untag", "tags": "sale"}, form=CHOOSER)
    assert "Untagged 1 URL. 2 others needed no change." in text_of(page)
    assert api("POST /urls/tag", {"urls": URLS[:2], "tags": ["new"]}) == {"count": 2}
    assert api("POST /urls/tag", {"urls": URLS, "tags": ["new"]}) == {"count": 1}


def test_the_search_takes_words_literally_in_any_case(each_store, dashboard, home):
    def found(text):
        return dashboard.open(f"/urls?q={text}").xpath("//input[@name='url']/@value")

    add_urls(home.workspace, URLS)
    assert found("LAMP a.example") == URLS[:2]
    assert (found("p_"), found("café"), found("l%25p"), found("'!")) == (URLS[:1], URLS[2:], [], [])


def test_every_match_can_be_chosen_unless_the_library_has_changed(dashboard, home):
    add_urls(home.workspace, URLS)
    path, fields = "/urls?q=lamp&limit=1", {"verb": "tag", "tags": "lamps"}
    assert dashboard.open(path).xpath("//input[@name='every_match']/@value") == ["2"]
    dashboard.submit(path, fields | {"every_match": "1"}, form=CHOOSER, status=400)
    dashboard.submit(path, fields | {"every_match": "2"}, form=CHOOSER)
    assert list_tags(home.workspace)["lamps"] == 2


@pytest.mark.usefixtures("runs_in_process")
def test_a_url_links_to_its_record_and_says_if_its_config_is_disabled(api, dashboard, home, shop):
    shop.configure(routes=["*"])
    add_urls(home.workspace, [shop.site.url("/p/2"), shop.site.url("/p/3")])
    assert "See its record" not in text_of(dashboard.open("/urls"))
    home.cli("crawl", "--library")
    page = dashboard.open("/urls")
    assert "disabled" not in text_of(page)
    assert text_of(dashboard.open(link(page, "See its record"))).startswith("Lamp 2")
    shop.configure(routes=["*"], enabled=False)
    assert "Its config, shop, is disabled" in text_of(dashboard.open("/urls"))
    assert api("GET /urls")["items"][0]["route_enabled"] is False
    assert "shop (disabled)" in home.cli("urls", "list").stdout


@pytest.mark.usefixtures("runs_in_process")
def test_library_urls_on_the_practice_site_start_it_for_a_config_with_only_routes(home):
    port = furnish(home)
    home.config("pages", {"routes": ["domain:127.0.0.1"], "fields": {"title": FIELDS["title"]}})
    add_urls(home.workspace, [f"http://127.0.0.1:{port}/"])
    [run] = home.json("crawl", "--library")
    assert (run["source"], run["status"], run["records_added"]) == ("pages", "success", 1)
