import pytest
from lxml import etree

from bylgja.model.errors import UsageError
from bylgja.web.access import check_key
from tests.web.clients import KEY

TOKEN = "feed-0123456789abcdef"
FEED = f"/changes.atom?token={TOKEN}"


@pytest.fixture
def reader(home, app):
    home.env["BYLGJA_FEED_TOKEN"] = TOKEN
    return app.test_client()


def texts(response, tag):
    return [each.text for each in etree.fromstring(response.data).findall(f"{{*}}entry/{{*}}{tag}")]


def test_the_feed_has_the_latest_changes_first(each_store, reader, shop):
    assert texts(reader.get(FEED), "title") == []
    shop.crawl()
    shop.items[2]["price"] = 11
    shop.crawl()
    response = reader.get(f"{FEED}&source=shop&field=price&limit=3")
    assert response.mimetype == "application/atom+xml"
    assert texts(response, "title")[0] == "Changed: Lamp 2"
    assert texts(response, "content")[0] == "price: 12 → 11"
    assert len(set(texts(response, "id"))) == 3
    assert TOKEN not in response.text + str(response.headers)
    unchanged = {"If-None-Match": reader.get(FEED).headers["ETag"]}
    assert reader.get(FEED, headers=unchanged).status_code == 304
    assert len(texts(reader.get(f"{FEED}&kind=changed"), "id")) == 1
    assert reader.get(f"{FEED}&sourc=shop").status_code == 400


def test_the_token_opens_only_the_feed_and_only_the_token_opens_it(reader):
    for query in ("", "?token=", "?token=wrong", f"?token={KEY}"):
        assert reader.get(f"/changes.atom{query}").status_code == 403
    assert reader.get(FEED).status_code == 200
    assert reader.get(f"/changes?token={TOKEN}").status_code == 303
    assert reader.post(FEED).status_code == 303
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    assert reader.get(f"/api/v1/changes?token={TOKEN}", headers=bearer).status_code == 401


@pytest.mark.parametrize("token", ["", KEY])
def test_there_is_no_feed_without_a_token_of_its_own(home, reader, token):
    home.env["BYLGJA_FEED_TOKEN"] = token
    assert reader.get(f"/changes.atom?token={token}").status_code == 403
    if token:
        with pytest.raises(UsageError, match="same as BYLGJA_API_KEY"):
            check_key(home.workspace)
