"""The next step of a failed run fits what the site answered."""

import pytest

from tests.support.site import Reply

pytestmark = pytest.mark.usefixtures("runs_in_process")


def test_a_request_that_the_site_rejects_is_not_blamed_on_the_connection(home, site):
    site["/"] = Reply(status=400)
    config = {"sources": [{"url": site.url("/")}], "fields": {"title": {"selector": "h1"}}}
    home.config("shop", config)
    ended = home.crawl("shop", code=1)
    assert "HTTP 400" in ended["detail"]
    assert "method, body and headers" in ended["next_step"]
