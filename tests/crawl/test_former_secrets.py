"""Records that release 1.0.0 stored with an ordinary value masked as a secret."""

import pytest

from bylgja.config.source import credentials
from tests.support.shop import crawl_here, stored


@pytest.mark.parametrize("key", [{}, {"key": ["country", "title"]}])
@pytest.mark.parametrize("mode", ["full", "incremental"])
def test_they_keep_their_history_and_get_their_values_back(home, site, monkeypatch, key, mode):
    site.etags = True
    links = [f"/Portugal/{number}" for number in range(12)]
    site["/list?countryKey=Portugal"] = "".join(f"<a href={link}>Tour</a>" for link in links)
    for number, link in enumerate(links):
        site[link] = f"<h1>Tour {number}</h1><p>Portugal</p>"
    config = {
        "sources": [{"url": site.url("/list?countryKey=Portugal")}],
        "listing": {"link_selector": "a"},
        "fields": {"title": {"selector": "h1"}, "country": {"selector": "p"}},
    }
    home.config("tours", config | key)
    with monkeypatch.context() as as_released:
        as_released.setattr(credentials, "_is_ordinary", lambda *_: False)
        crawl_here(home, "tours")
    before = stored(home, "tours")
    assert {each.values["country"] for each in before} == {"${PARAMETER_COUNTRYKEY}"}

    run = crawl_here(home, "tours", mode=mode)
    after = stored(home, "tours", include_removed=True)
    assert (run.status, run.records_added) == ("success", 0)
    assert [each.id for each in after] == [each.id for each in before]
    assert {each.values["country"] for each in after} == {"Portugal"}
    assert not any("${" in each.key + each.url for each in after)
