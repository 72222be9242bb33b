"""A library URL must not draw a config's secrets to its own host through `pages`."""

import pytest

from tests.support.site import Site

pytestmark = pytest.mark.usefixtures("runs_in_process")

PAGES = {
    "stock": {"url": "/stock?key=${API_TOKEN}"},
    "rates": {"url": "/rates", "method": "POST", "json": {"token": "${API_TOKEN}"}},
    "plain": {"url": "/plain"},
}


@pytest.mark.parametrize(
    ("route", "asked"), [("*", {"/plain"}), ("domain:127.0.0.2", {"/plain", "/stock", "/rates"})]
)
def test_only_a_host_that_the_config_names_gets_them(home, route, asked):
    other = Site("127.0.0.2")
    try:
        other.fallback = lambda _: "<h1>Lamp</h1><p>5</p>"
        home.env["API_TOKEN"] = "hush-hush-1234"
        fields = {name: {"selector": "p", "page": name} for name in PAGES}
        fields["title"] = {"selector": "h1"}
        home.config("shop", {"routes": [route], "pages": PAGES, "fields": fields})
        home.cli("urls", "add", other.url("/p"))
        [run] = home.json("crawl", "--library", code=3 if route == "*" else 0)
        assert {path.partition("?")[0] for path in other.paths()} == {"/robots.txt", "/p", *asked}
        assert ("would send a secret" in str(run["errors"])) == (route == "*")
        assert "hush" not in str(run)
    finally:
        other.close()
