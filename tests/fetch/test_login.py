import pytest

from bylgja.config.source import Login
from tests.fetch.members import FORM, Members
from tests.fetch.support import get, get_all, redirect
from tests.support.site import Reply


def many(site, count=12):
    return [site.url(f"/p{number}") for number in range(count)]


@pytest.mark.parametrize("selector", ["a.out", None])
def test_one_login_with_the_forms_hidden_inputs_serves_every_thread(
    mock_site, make_fetcher, selector
):
    members = Members(mock_site)
    pages = get_all(
        make_fetcher(mock_site.base, login=members.login(success_selector=selector)),
        many(mock_site),
    )
    assert all(b"Log out" in page.body for page in pages)
    assert members.logins == 1


@pytest.mark.parametrize("selector", ["a.out", None])
def test_a_wrong_password_is_tried_once_and_no_page_is_asked_for(mock_site, make_fetcher, selector):
    login = Members(mock_site).login("wrong-one", selector)
    failures = get_all(make_fetcher(mock_site.base, login=login, retries=3), many(mock_site))
    assert {(each.kind, each.is_gone) for each in failures} == {("login_failed", False)}
    assert "check the values in request.login.form" in failures[0].message
    assert "wrong-one" not in repr(failures) and mock_site.paths() == ["/login", "/session"]


def test_a_success_selector_that_is_not_found_is_named(mock_site, make_fetcher):
    login = Members(mock_site).login(success_selector="#me")
    assert (
        "has no '#me'"
        in get(make_fetcher(mock_site.base, login=login), mock_site.url("/p")).message
    )


@pytest.mark.parametrize(
    "locked", [None, FORM, Reply("", 401), Reply("", 403), redirect("/other-login")], ids=range(5)
)
def test_an_expired_session_is_renewed_once_however_many_threads_notice(
    mock_site, make_fetcher, locked
):
    members = Members(mock_site, locked)
    mock_site["/other-login"], mock_site["/robots.txt"] = FORM, "User-agent: *\nDisallow: /login"
    fetcher = make_fetcher(mock_site.base, login=members.login(), robots=True, concurrency=8)
    get(fetcher, mock_site.url("/first"))
    members.expire()
    pages = get_all(fetcher, many(mock_site), threads=8)
    assert [page.url for page in pages] == many(mock_site)
    assert all(b"Log out" in page.body for page in pages)
    assert members.logins == 2 and "logged in again" in fetcher.warnings[0]


def test_a_long_run_outlives_several_sessions(mock_site, make_fetcher):
    members = Members(mock_site)
    fetcher = make_fetcher(mock_site.base, login=members.login())
    for url in many(mock_site, 5):
        assert b"Log out" in get(fetcher, url).body
        members.expire()
    assert members.logins == 5


@pytest.mark.parametrize("locked", [FORM, redirect("/login")])
def test_a_login_that_opens_nothing_is_not_repeated_for_ever(mock_site, make_fetcher, locked):
    members = Members(mock_site)
    mock_site["/home"], mock_site.fallback = mock_site.fallback, locked
    failures = get_all(make_fetcher(mock_site.base, login=members.login()), many(mock_site, 100))
    assert {failure.kind for failure in failures} == {"login_failed"}
    assert members.logins == 2 and len(mock_site.visits) < 30


@pytest.mark.parametrize(("closed", "kind"), [(Reply("", 403), "blocked"), (FORM, "login_failed")])
def test_pages_that_no_login_opens_cost_few_logins(mock_site, make_fetcher, closed, kind):
    members = Members(mock_site)
    mock_site["/vip"] = closed
    fetcher = make_fetcher(mock_site.base, login=members.login())
    for url in many(mock_site):
        assert b"Log out" in get(fetcher, url).body
        assert get(fetcher, mock_site.url("/vip")).kind == kind
    assert members.logins <= 3


def test_a_form_that_members_see_too_is_no_sign_of_expiry(mock_site, make_fetcher):
    members = Members(mock_site)
    mock_site["/p"] = FORM + "<a class=out>Log out</a>"
    assert get(make_fetcher(mock_site.base, login=members.login()), mock_site.url("/p")).body
    assert members.logins == 1


@pytest.mark.parametrize("on_get", [Reply("", 405), "<div id=app></div>"])
def test_a_url_with_no_form_is_posted_to(mock_site, make_fetcher, on_get):
    welcome = Reply("{}", headers={"Set-Cookie": "sid=1; Path=/"})
    mock_site["/api/login"] = lambda visit: welcome if visit.body == b"user=ann" else on_get
    login = Login(mock_site.url("/api/login"), {"user": "ann"})
    get(
        make_fetcher(mock_site.base, login=login, headers={"Content-Type": "text/x"}),
        mock_site.url("/p"),
    )
    assert mock_site.visits[1].headers["Content-Type"] == "application/x-www-form-urlencoded"
    assert mock_site.visits[2].headers["Cookie"] == "sid=1"


def test_the_password_and_session_go_to_no_other_host(make_mock_site, make_fetcher):
    site, other = make_mock_site(), make_mock_site()
    members = Members(site)
    fetcher = make_fetcher(site.base, login=members.login())
    get(fetcher, site.url("/p")), get(fetcher, other.url("/p"))
    site["/login"] = FORM.replace("/session", other.url("/steal"))
    assert (
        get(make_fetcher(site.base, login=members.login()), site.url("/p")).kind == "login_failed"
    )
    assert [(visit.path, visit.headers["Cookie"]) for visit in other.visits] == [("/p", None)]


def test_a_site_that_is_down_is_not_blamed_on_the_password(mock_site, make_fetcher):
    login = Members(mock_site).login()
    mock_site["/login"] = Reply("", 502)
    assert get(make_fetcher(mock_site.base, login=login), mock_site.url("/p")).kind == "unreachable"
