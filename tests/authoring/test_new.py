import json

import pytest

from bylgja.model.errors import BylgjaError, UsageError
from tests.authoring.making import new
from tests.support.ports import free_port
from tests.support.shop import BLOCK_PAGE, crawl_here, stored

pytestmark = pytest.mark.usefixtures("unpaced")

NAMES = ["Ash", "Birch", "Cedar", "Elm", "Fir", "Hazel", "Larch", "Maple", "Oak"]
MENU = "<nav>" + "".join(f'<a href="/menu/{n}">Menu {n}</a>' for n in range(12)) + "</nav>"
SHELL = '<div id="root"></div><script src="/app.js"></script>'


def cards(numbers):
    return "".join(f'<div class="card"><a href="/p/{n}">{NAMES[n]}</a></div>' for n in numbers)


def shop(site, detail=lambda n: ""):
    site["/list"] = f"{MENU}<main>{cards(range(9))}</main>"
    for n, name in enumerate(NAMES):
        site[f"/p/{n}"] = f"{MENU}<h1>{name}</h1>{detail(n)}"


def made(home, site, *examples):
    """The config, and the records that it gives."""
    written = new(home.workspace, "made", site.url("/list"), examples)
    assert crawl_here(home, "made").status == "success"
    records = sorted(stored(home, "made"), key=lambda record: record.url * record.has_page)
    return json.loads(written.text), [dict(each.values) for each in records]


@pytest.mark.parametrize(
    ("example", "detail", "truth"),
    [
        ("price=1.299,00 €", lambda n: f"<b class=p>1.{299 + n},00 €</b>", lambda n: 1299 + n),
        ("price=1301", lambda n: f"<b class=p>1.{299 + n},00 €</b>", lambda n: 1299 + n),
        ("seats=1299", lambda n: f"<b class=p>1.{299 + n}</b>", lambda n: 1299 + n),
        ("stars=12", lambda n: f"<i data-stars={12 + n}></i>", lambda n: 12 + n),
        ("sku=0042", lambda n: f"<p>Brand: X</p><p>SKU: 00{42 + n}</p>", lambda n: f"00{42 + n}"),
        ("size=S0", lambda n: f"<li><b>A:</b> x<li><b>Size:</b> S{n}", lambda n: f"S{n}"),
        ("city=C0", lambda n: f"<p class=by>Firm {n} · C{n}</p>", lambda n: f"C{n}"),
        (
            "day=2027-04-03",
            lambda n: f"<u>0{n % 5 + 3}/04/2027</u>",
            lambda n: f"2027-04-0{n % 5 + 3}",
        ),
        ("day=08/04/2027", lambda n: f"<u>{n + 8:02}/04/2027</u>", lambda n: f"2027-04-{n + 8:02}"),
        ("sold=true", lambda n: f"<p class=s>{'No' if n % 2 else 'Yes'}</p>", lambda n: not n % 2),
        ("note=it's 0", lambda n: f"<p class=n>It’s&nbsp;{n}</p>", lambda n: f"It’s {n}"),
        (
            "tags=a0, b0",
            lambda n: f"<p class=t><a href=/t>a{n}</a> <a href=/t>b{n}</a></p>",
            lambda n: [f"a{n}", f"b{n}"],
        ),
        (
            "price=10",
            lambda n: f"<p>{'<span class=was>$99</span>' * (n % 2)}<span>${10 + n}</span></p>",
            lambda n: 10 + n,
        ),
        (
            "wood=W0",
            lambda n: f"<dl>{'<dt>Age<dd>old' * (n % 2)}<dt>Wood<dd>W{n}</dl>",
            lambda n: f"W{n}",
        ),
        (
            "deal=D0",
            lambda n: ("" if n % 2 else f"<p class=deal>D{n}</p>") + "<p>Free returns</p>",
            lambda n: None if n % 2 else f"D{n}",
        ),
    ],
)
def test_an_example_gives_its_field_for_every_item(home, site, example, detail, truth):
    shop(site, detail)
    _, records = made(home, site, "title=Ash", example)
    name = example.partition("=")[0]
    assert records == [{"title": title, name: truth(n)} for n, title in enumerate(NAMES)]


def test_stable_names_win_and_the_pace_stays_polite(home, site):
    shop(site, lambda n: f'<p class="css-1x9k2a mt-2 maker">M{n}</p><img class=photo src=/{n}.jpg>')
    config, records = made(home, site, "by=M1", "picture=/1.jpg")
    assert config == {
        "name": "made",
        "sources": [{"url": site.url("/list")}],
        "listing": {"link_selector": ".card a"},
        "fields": {
            "by": {"selector": ".maker"},
            "picture": {"selector": ".photo", "retrieve": "attr", "attr": "src", "type": "url"},
        },
    }
    assert records[4]["picture"] == site.url("/4.jpg")
    assert not [path for path in site.paths() if path.startswith("/menu")]


def test_without_examples_the_fields_come_from_what_the_pages_declare(home, site):
    def detail(n):
        linked = {"@type": "Product", "name": NAMES[n], "offers": {"price": f"{n}.50"}}
        return (
            f'<script type="application/ld+json">{json.dumps(linked)}</script>'
            f'<span itemprop="color">C{n}</span><meta name="description" content="D{n}">'
            '<meta name="author" content="The site">'
        )

    shop(site, detail)
    assert made(home, site)[1][2] == {
        "title": "Cedar",
        "price": 2.5,
        "sku": None,
        "availability": "InStock",
        "color": "C2",
        "description": "D2",
    }


@pytest.mark.parametrize("examples", [(), ("tree=Birch", "height=11")])
def test_the_rows_of_a_table_are_records(home, site, examples):
    rows = "".join(f"<tr><td>{name}<td>{10 + n}" for n, name in enumerate(NAMES))
    site["/list"] = f"{MENU}<table><tr><th>Tree<th>Height{rows}</table>"
    config, records = made(home, site, *examples)
    assert records == [{"tree": name, "height": 10 + n} for n, name in enumerate(NAMES)]
    assert config["key"] == ["tree"]


def test_boxes_that_share_their_links_are_each_a_record(home, site):
    site["/list"] = "".join(
        f"<div class=quote><q class=text>{name} said it</q>"
        f'<a class=by href="/by/{n % 2}">P{n % 2}</a>'
        f"<p>{''.join(f'<a class=tag href=/t/{t}>t{t}</a>' for t in range(n % 3 + 1))}</p></div>"
        for n, name in enumerate(NAMES)
    )
    _, records = made(home, site, "text=Birch said it", "author=P1", "tags=t1")
    assert len(records) == len(NAMES)
    assert records[2] == {"text": "Cedar said it", "author": "P0", "tags": ["t0", "t1", "t2"]}


@pytest.mark.parametrize(
    ("paths", "pager"),
    [
        (["/list?page=1", "/list?page=2", "/list?page=3"], "numbers"),
        (["/list?from=0", "/list?from=3", "/list?from=6"], "numbers"),
        (["/list", "/page-2.html", "/page-3.html"], "numbers"),
        (["/list", "/list?after=x", "/list?after=y"], "words"),
    ],
)
def test_paging_is_found(home, site, paths, pager):
    shop(site)
    for turn, path in enumerate(paths):
        if pager == "numbers":
            links = [(each, n + 1) for n, each in enumerate(paths) if n != turn]
        else:
            links = [(paths[turn - 1], "Back")][:turn] + [
                (p, "Weiter") for p in paths[turn + 1 :][:1]
            ]
        anchors = "".join(f'<a class=turn href="{href}">{text}</a>' for href, text in links)
        site[path] = f"<main>{cards(range(3 * turn, 3 * turn + 3))}</main><p>{anchors}</p>"
    site["/list"] = site.pages[paths[0]]
    assert [each["title"] for each in made(home, site, "title=Ash")[1]] == NAMES


def test_a_sitemap_serves_as_the_listing(home, site):
    shop(site)
    urls = "".join(f"<url><loc>{site.url(f'/p/{n}')}</loc></url>" for n in range(9))
    site["/list"] = f"<urlset>{urls}</urlset>"
    assert [each["title"] for each in made(home, site, "title=Birch")[1]] == NAMES


@pytest.mark.parametrize(
    ("path", "page", "examples", "advice"),
    [
        (
            "/list",
            MENU + SHELL,
            [],
            "a script builds this page. Run the command again with --browser",
        ),
        ("/list", BLOCK_PAGE, ["title=Ash"], "block page"),
        ("/list", '{"items": []}', [], "items_path"),
        (
            "/p/0",
            "<h1>Ash</h1>",
            ["title=Birchh"],
            "not on the first items. The nearest text is 'Birch'",
        ),
        ("/p/0", SHELL, ["price=5"], "--browser"),
        ("/robots.txt", "User-agent: *\nDisallow: /", [], "robots.txt"),
    ],
)
def test_a_failure_says_what_to_do_and_writes_nothing(home, site, path, page, examples, advice):
    shop(site)
    site[path] = page
    with pytest.raises(BylgjaError, match=advice):
        new(home.workspace, "made", site.url("/list"), examples)
    assert list((home.path / "configs").iterdir()) == []


@pytest.mark.parametrize(
    ("name", "url", "example"),
    [("taken", "", "a=b"), ("../up", "", "a=b"), ("ok", "", "a"), ("ok", "file:", "a=b")],
)
def test_wrong_arguments_are_refused_before_any_request(home, site, name, url, example):
    before = home.config("taken", {}).read_bytes()
    with pytest.raises(UsageError):
        new(home.workspace, name, url + site.url("/list"), [example])
    assert (site.visits, (home.path / "configs/taken.json").read_bytes()) == ([], before)


def test_the_command_ends_with_a_preview_and_keeps_variables_out_of_the_file(home, site):
    shop(site)
    site["/list?key=s3cret-value"] = f"<main>{cards(range(2))}</main>"
    home.env["API_KEY"] = "s3cret-value"
    result = home.json("new", "made", site.url("/list?key=${API_KEY}"), "--example", "title=Ash")
    assert result["preview"]["records"][1]["fields"]["title"]["value"] == "Birch"
    assert "s3cret" not in json.dumps(result) + (home.path / "configs/made.json").read_text()


def test_the_command_starts_the_practice_site_for_a_url_with_a_variable(home):
    home.env["BYLGJA_PRACTICE_PORT"] = str(free_port())
    result = home.json("new", "made", "http://127.0.0.1:${BYLGJA_PRACTICE_PORT}/shop/")
    assert [record["problem"] for record in result["preview"]["records"]] == [None] * 3
