"""Redirects to a page that is not the record's, and honest redirects."""

import pytest

from bylgja.config.source import Listing, Origin, Source
from bylgja.crawl.guard.targets import Targets
from tests.support.shop import events, product
from tests.support.site import Reply

# It fills every field, so that only the redirect speaks against it.
TEASER = '<h1>Summer sale</h1><p class="price">5</p><p class="sku">X9</p><p class="colour">red</p>'


def to(target):
    return Reply("", 302, {"Location": target})


def send(shop, numbers, target, page=TEASER):
    if page and target.startswith("/"):
        shop.site[target] = page
    for number in numbers:
        shop.site[f"/p/{number}"] = to(target)


def kinds(home):
    return [event["kind"] for event in events(home)][10:]


@pytest.mark.parametrize(
    ("target", "kind", "cause"),
    [
        ("/", "home", "wrong_values"),
        ("/en/?from=product", "home", "wrong_values"),
        ("/list?page=1", "listing", "wrong_values"),
        ("/p/", "listing", "wrong_values"),
        ("/account/login?next=1", "login", "blocked"),
        ("/cookie-consent", "consent", "blocked"),
        ("http://consent.shop.invalid/ask", "consent", "blocked"),  # off-site, so never requested
        ("/promo", "shared", "wrong_values"),
        ("/p/9", "shared", "wrong_values"),
    ],
)
def test_listed_records_that_lead_elsewhere_are_held(crawled, target, kind, cause):
    before = crawled.values()
    crawled.items[11] = product(11)
    send(crawled, (1, 2, 11), target, None if target in ("/p/9", "/list?page=1") else TEASER)
    for _ in range(2):
        run = crawled.crawl()
        assert (run.status, run.cause, run.records_held) == ("partial", cause, 3)
        assert [(each.kind, each.count) for each in run.suspects] == [(f"redirect_{kind}", 3)]
        assert "leads to http" in run.detail
        assert target in run.detail
        assert (crawled.values(), kinds(crawled.home)) == (before, [])
    crawled.site.pages.clear()
    assert crawled.crawl(mode="retry").status == "success"
    assert crawled.values() == crawled.items


def test_a_page_with_no_field_is_held_for_its_redirect(each_store, crawled):
    send(crawled, (1, 2, 3), "/oops", "<p>Sorry</p>")
    run = crawled.crawl()
    assert (run.records_held, run.error_count, run.suspects[0].kind) == (3, 0, "redirect_shared")


def test_a_shared_page_is_known_by_its_values_under_any_parameters(crawled):
    for number in (1, 2, 3):
        send(crawled, [number], f"/promo?from={number}", TEASER.replace("Summer", "Lamp"))
    assert crawled.crawl().records_held == 3


def test_the_first_of_many_waits_for_the_second_and_a_retry_remembers_the_page(crawled):
    crawled.items |= {number: product(number) for number in range(11, 41)}
    crawled.crawl()
    send(crawled, (1, 40), "/promo", TEASER.replace("Summer", "Lamp"))
    assert crawled.crawl().records_held == 2
    del crawled.site["/p/40"]
    assert crawled.crawl(mode="retry").records_held == 1
    assert crawled.values() == crawled.items


def test_one_due_record_is_not_overwritten_by_a_page_about_something_else(crawled):
    before = crawled.values()
    send(crawled, (1, 2, 3), "/promo")
    crawled.items[1]["title"] = "Lamp One"
    run = crawled.crawl(mode="incremental")
    assert (run.records_held, crawled.values()) == (1, before)
    assert "shows something else" in run.warnings[-1]


def test_one_new_link_to_a_bare_page_about_something_else_is_held(shop):
    send(shop, [1], "/hello", "<h1>Welcome back</h1>")
    assert (shop.crawl().suspects[0].kind, len(shop.records())) == ("redirect_unrelated", 9)


def test_a_first_run_stores_nothing_from_a_shared_page(shop):
    send(shop, (1, 5), "/promo")
    send(shop, [7], "/")
    assert shop.crawl().records_held == 3
    assert sorted(shop.values()) == [2, 3, 4, 6, 8, 9, 10]


@pytest.mark.parametrize("target", ["/promo", "/p/9"])
def test_a_key_from_the_wrong_page_makes_no_record_and_takes_none(shop, target):
    shop.configure(key="sku")
    shop.crawl()
    send(shop, (1, 2, 3), target, TEASER if target == "/promo" else None)
    shop.items[9]["price"] = 20
    assert shop.crawl().records_held == 3
    assert shop.values() == shop.items


@pytest.mark.usefixtures("runs_in_process")
def test_library_urls_are_held_too(shop):
    shop.configure(routes=["*"])
    shop.home.cli("urls", "add", *(shop.site.url(f"/p/{number}") for number in range(1, 7)))
    assert shop.home.json("crawl", "--library")[0]["status"] == "success"
    before = shop.values()
    send(shop, (1, 3, 6), "/promo")
    assert shop.home.json("crawl", "--library", code=3)[0]["records_held"] == 3
    assert shop.values() == before


def test_accept_lets_a_shared_page_in_but_never_the_home_page(crawled):
    send(crawled, (1, 2), "/promo")
    send(crawled, [3], "/")
    assert crawled.crawl(accept=True).records_held == 1
    assert [crawled.values()[n]["title"] for n in (1, 3)] == ["Summer sale", "Lamp 3"]
    assert crawled.crawl().records_held == 1


@pytest.mark.parametrize("target", ["/", "/list?page=1", "/p/", "/login", "/promo", "/p/9"])
def test_an_unlisted_record_that_leads_elsewhere_is_gone(crawled, target):
    send(crawled, (1, 2), target, None if target in ("/p/9", "/list?page=1") else TEASER)
    crawled.unlisted |= {1, 2}
    run = crawled.crawl()
    assert (run.status, run.records_removed) == ("success", 2)
    assert crawled.records(include_removed=True)[0].values == product(1)


def test_an_unlisted_record_with_a_new_slug_is_not_yet_gone(crawled):
    send(crawled, [1], "/lamps/one", crawled.detail(1))
    crawled.unlisted.add(1)
    assert crawled.crawl().records_removed == 0


@pytest.mark.parametrize("is_new", [False, True])
@pytest.mark.parametrize("form", ["/p/{}/", "/de/p/{}", "/lamps/lamp-{}", "/?p={}", "/show?n={}"])
def test_honest_redirects_are_stored_and_then_confirmed_where_they_lead(shop, form, is_new):
    if not is_new:
        shop.crawl()
    for number, item in shop.items.items():
        item["price"] += 1
        send(shop, [number], form.format(number), shop.detail(number))
    run = shop.crawl()
    assert (run.status, run.warnings, shop.values()) == ("success", (), shop.items)
    first_hops = {f"/p/{number}" for number in shop.items}
    assert {v.path for v in shop.site.visits if v.headers["If-None-Match"]} <= first_hops
    assert shop.crawl().records_updated == 10
    conditional = {v.path: v.status for v in shop.site.visits if v.headers["If-None-Match"]}
    assert conditional == {form.format(number): 304 for number in shop.items}


def test_a_renamed_item_may_have_a_new_slug(crawled):
    crawled.items[1]["title"] = "Desk light"
    send(crawled, [1], "/desk-light", crawled.detail(1))
    assert (crawled.crawl().records_held, crawled.values()) == (0, crawled.items)


def test_several_urls_of_one_item_are_all_stored(shop):
    shop.items[2] = shop.items[3] = shop.items[1]
    send(shop, (2, 3), "/p/1", None)
    for price in (11, 12):
        shop.items[1]["price"] = price
        run = shop.crawl()
        assert (run.records_held, run.warnings, shop.values()) == (0, (), shop.items)


def test_a_limit_counts_the_records_that_wait(shop):
    shop.site["/list?page=1"] = "".join(f'<a class="item" href="/go/{n}"></a>' for n in shop.items)
    for number in shop.items:
        shop.site[f"/go/{number}"] = to(f"/p/{number}")
    assert shop.crawl(max_items=3).records_added == 3


def test_a_wrong_selector_behind_tracking_links_is_still_an_error(shop):
    shop.configure(fields={"title": {"selector": "h6"}, "price": {"selector": "i"}})
    for number in shop.items:
        send(shop, [number], f"/lamps/{number}", shop.detail(number))
    run = shop.crawl()
    assert (run.cause, run.error_count, run.records_held) == ("layout_changed", 10, 0)


@pytest.mark.parametrize(
    ("target", "kind"),
    [
        ("https://www.shop.example/lamps/desk-1/", None),
        ("https://shop.example/en-gb/lamps/Desk-1.html?colour=red", None),
        ("https://shop.example/lamps/cookie-jar", None),
        ("https://shop.example/books/login-systems", None),
        ("https://shop.example/index.php?product_id=1", None),
        ("https://maker.example/", None),
        ("https://shop.example/index.html", "home"),
        ("https://shop.example/fr", "home"),
        ("https://shop.example/shop/all/page/7", "listing"),
        ("https://shop.example/shop", "listing"),
        ("https://shop.example/lamps/?gone=1", "listing"),
        ("https://shop.example/users/sign_in", "login"),
        ("https://shop.example/wp-login.php?redirect_to=x", "login"),
        ("https://shop.example/konto?next=%2Flamps%2Fdesk-1", "login"),
        ("https://shop.example/404.html", "error"),
    ],
)
def test_what_a_target_looks_like(tmp_path, target, kind):
    origin = Origin("url_template", "http://shop.example/shop/all/page/{n}")
    targets = Targets(Source("shop", tmp_path, (origin,), listing=Listing("a")))
    suspicion = targets.suspicion("http://shop.example/lamps/desk-1", target)
    assert (suspicion and suspicion.kind) == kind


@pytest.mark.parametrize(
    ("target", "title", "kind"),
    [
        ("/category/desk", "Desk lamp", "unrelated"),
        ("/offers", "Brass lamp sale", "unrelated"),
        ("/search?q=brass+desk+lamp", "Results for Brass desk lamp", "listing"),
        ("/catalogsearch/result/?q=brass", "Brass desk lamp", "listing"),
    ],
)
def test_a_page_with_words_of_the_title_is_not_the_items_page(shop, target, title, kind):
    shop.items[1]["title"] = "Brass desk lamp"
    shop.crawl()
    send(shop, [1], target, TEASER.replace("Summer sale", title))
    assert [each.kind for each in shop.crawl().suspects] == [f"redirect_{kind}"]
    assert shop.values() == shop.items


def test_one_unlisted_record_that_leads_to_something_else_is_gone(crawled):
    send(crawled, [1], "/promo")
    crawled.unlisted.add(1)
    assert crawled.crawl().records_removed == 1
