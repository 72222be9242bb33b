import pytest
from hypothesis import given
from hypothesis import strategies as st

from bylgja import __version__
from bylgja.fetch.robots import MAX_BYTES, RobotsRules
from bylgja.model.fetching import Failed
from tests.fetch.support import OK, get, get_all, redirect
from tests.support.needs import corpus
from tests.support.site import Raw, Reply

NO_CART = "User-agent: *\nDisallow: /*/cart\n"


@pytest.fixture
def fetcher(mock_site, make_fetcher):
    mock_site.fallback = "page"
    return make_fetcher(mock_site.base, robots=True)


def test_the_public_test_set_is_judged_as_its_authors_do():
    cases = corpus("robots.jsonl")
    wrong = [
        case
        for case in cases
        if RobotsRules(case["robots"].encode(), case["agent"]).allows(case["url"])
        != case["allowed"]
    ]
    assert len(cases) == 361 and len(wrong) <= 1, wrong


@pytest.mark.parametrize(
    "body",
    [
        NO_CART.encode(),
        NO_CART.encode("utf-8-sig"),
        NO_CART.encode("utf-16"),
        NO_CART.replace("\n", "\r").encode(),
        b"# caf\xe9\n" + NO_CART.upper().replace("CART", "cart").encode(),
        b"User-agent: *\nDisallow: /\n\nUser-agent: Bylgja\nDisallow: /en/cart",
        NO_CART.encode() + b"# padding\n" * 200_000,
    ],
    ids=range(7),
)
def test_a_forbidden_page_is_never_asked_for(mock_site, fetcher, body):
    mock_site["/robots.txt"] = body
    assert get(fetcher, mock_site.url("/en/cart")).kind == "robots"
    assert get(fetcher, mock_site.url("/en/lamp")).body == b"page"
    assert mock_site.paths() == ["/robots.txt", "/en/lamp"]


def test_a_rule_that_the_size_limit_cuts_in_half_is_dropped():
    start = b"User-agent: *\n".ljust(MAX_BYTES - len(b"\nDisallow: /"), b"#")
    assert RobotsRules(start + b"\nDisallow: /private\n", "bylgja").allows("http://a.example/lamp")


def test_a_rule_in_latin_1_matches_the_same_bytes_in_a_url():
    assert not RobotsRules(b"User-agent: *\nDisallow: /caf\xe9", "x").allows(
        "http://a.example/caf%E9"
    )


@pytest.mark.parametrize(
    ("user_agent", "group", "applies"),
    [
        ("AcmeBot/2.0", "acmebot", True),
        ("AcmeBot/2.0", "bylgja", True),
        ("Mozilla/5.0 (compatible; AcmeBot/2.0)", "AcmeBot", True),
        ("bylgja/1.0 (+https://acme.example/bot)", "bot", False),
    ],
)
def test_a_group_is_ours_by_our_name_or_the_user_agents(user_agent, group, applies):
    rules = RobotsRules(f"User-agent: {group}\nDisallow: /".encode(), user_agent)
    assert rules.allows("http://a.example/") is not applies


@given(st.binary())
def test_garbage_never_lifts_a_rule_before_it(garbage):
    rules = RobotsRules(NO_CART.encode() + garbage, "bylgja")
    assert not rules.allows("http://a.example/en/cart") and rules.crawl_delay_seconds >= 0


def test_it_is_fetched_once_with_our_user_agent_however_many_threads_start(site, make_fetcher):
    fetcher = make_fetcher(site.base, robots=True)
    site["/robots.txt"] = Reply(NO_CART, delay=0.1)
    get_all(fetcher, [site.url(f"/{n}") for n in range(8)])
    assert (site.paths().count("/robots.txt"), fetcher.requests) == (1, 9)
    assert site.visits[0].headers["User-Agent"] == f"bylgja/{__version__}"


@pytest.mark.parametrize(
    "reply", [Reply("", 404), Reply("", 403), Reply("", 401), redirect("/robots.txt"), "<html>"]
)
def test_with_no_robots_txt_everything_is_allowed(mock_site, fetcher, reply):
    mock_site["/robots.txt"] = reply
    assert get(fetcher, mock_site.url("/en/cart")).body == b"page"


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (Reply("", 500), "unreachable"),
        (Reply("", 429), "rate_limited"),
        (Raw([]), "unreachable"),
        (Raw([OK + b"Content-Length: 99\r\n\r\nUser-agent"]), "truncated"),
    ],
)
def test_while_it_cannot_be_read_nothing_is_fetched(site, make_fetcher, reply, kind):
    fetcher = make_fetcher(site.base, robots=True)
    site["/robots.txt"] = reply
    for path in ("/a", "/b"):
        failure = get(fetcher, site.url(path))
        assert isinstance(failure, Failed) and (failure.kind, failure.url) == (kind, site.url(path))
        assert "robots.txt cannot be read" in failure.message
    assert site.paths() == ["/robots.txt"]


def test_it_may_live_on_another_host_which_sees_no_secret(make_mock_site, make_fetcher):
    site, other = make_mock_site(), make_mock_site("other.example")
    site["/robots.txt"], other["/r.txt"] = redirect(other.url("/r.txt")), NO_CART
    fetcher = make_fetcher(site.base, robots=True, headers={"X-Key": "k3y"})
    assert get(fetcher, site.url("/en/cart")).kind == "robots"
    assert "X-Key" not in other.visits[0].headers


def test_each_hop_of_a_redirect_answers_to_its_own_origins_rules(make_mock_site, make_fetcher):
    site, other = make_mock_site(), make_mock_site()
    site["/"], other["/robots.txt"] = redirect(other.url("/en/cart")), NO_CART
    assert get(make_fetcher(site.base, robots=True), site.url("/")).kind == "robots"
    assert other.paths() == ["/robots.txt"]
