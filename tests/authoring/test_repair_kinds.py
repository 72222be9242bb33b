"""Each test redesigns a small blog in one way that real themes do."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bylgja.authoring.analysis.jsonpaths import json_paths
from bylgja.authoring.repair.command import repair
from bylgja.extract.jsondata import JsonPath
from tests.support.shop import crawl_here, stored
from tests.support.site import Reply

AUTHORS = ("Ann Lee", "Ann Lee", "Bo Diaz", "Cy Ngata")
TAGS = ("red", "one pot", "green", "blue", "teal")
POSTS = [
    {
        "n": n,
        "title": f"Post {'abcdefghij'[n]}",
        "author": AUTHORS[n % 4],
        "day": f"2025-03-{n + 13}",
        "tags": [TAGS[n % 5], TAGS[(n + 2) % 5]][: 1 + n % 2],
        "body": f"Entry {n} says " + "something rather long, " * 9 + "and ends.",
    }
    for n in range(9)
]
ROW = '<li class=row><a class=item href="/p/{n}">{title}</a> <i class=by>{author}</i></li>'
NEXT = '<a class=next href="{url}">Next</a>'


def blog(site, detail, row=ROW, first=None, around="<ul>{rows}</ul>{pager}", onward=NEXT):
    def filled(markup, post):
        links = ", ".join(f'<a href="/t?{tag}">{tag}</a>' for tag in post["tags"])
        return markup.format(**post, links=links, words=", ".join(post["tags"]), dd=post["day"][8:])

    for page in range(3):
        posts = POSTS[3 * page : 3 * page + 3]
        top = filled(first, posts.pop(0)) if first and not page else ""
        rows = "".join(filled(row, post) for post in posts)
        pager = onward.format(url=f"/list{page + 1}") if page < 2 else ""
        back = f'<a href="/list{page - 1}"><i class="icon-left"></i></a>' if page else ""
        site[f"/list{page}"] = top + around.format(rows=rows, pager=f"<p>{back}{pager}</p>")
    for post in POSTS:
        site[f"/p/{post['n']}"] = filled("<h1>{title}</h1>" + detail, post)


def crawled(site, home, fields, listing=None, **config):
    origin = {"url": site.url("/list0"), "pagination": {"next_selector": ".next"}}
    config = {"sources": [origin], "listing": listing or {"link_selector": ".item"}, **config}
    home.config("blog", {**config, "fields": {"title": {"selector": "h1"}, **fields}})
    assert crawl_here(home, "blog").status == "success"
    return values(home)


def values(home):
    return {record.key: dict(record.values) for record in stored(home, "blog")}


def assert_restored(home, before):
    """The repaired config must itself read the values: `accept` would store any loss."""
    result = repair(home.workspace, "blog", apply=True)
    assert result.doubts == () and result.proposals
    run = crawl_here(home, "blog", accept=True)
    assert (run.status, run.records_processed, values(home)) == ("success", len(before), before)
    return result


def cut(pattern, **keys):
    return {"selector": ".v", "retrieve": "regexp", "pattern": pattern, **keys}


TEXT = {"selector": ".v"}
LIST = {"selector": ".v a", "multiple": True}
DATE = cut("On (.+)", type="date", date_format="%Y-%m-%d")


@pytest.mark.parametrize(
    ("rule", "old", "new"),
    [
        (cut("By (.+)"), "By {author}", "<b>{author}</b>"),
        (cut("By (.+)"), "By {author}", "<p class=v>Posted by {author} on {day}</p>"),
        (TEXT, "{author}", "<p class=v>{day} · {author}</p>"),
        (TEXT, "{author}", "<p class=v>Our blog</p><p class=w>{author}</p>"),
        (DATE, "On {day}", "<p>Ann wrote this on March {dd}, 2025 in 2 hours, like 3 others</p>"),
        (DATE, "On {day}", "<i class=updated>{day}</i><i class=when>{dd} March 2025</i>"),
        (LIST, "{links}", "<p>By <a href=/a>{author}</a> Tags: {links} See: <a href=/b>all</a>"),
        (LIST, "{links}", "<p>Tags: {words}</p>"),
        (TEXT, "{day}", "<time>March {dd}, 2025</time>"),
        (
            TEXT,
            "{body} End",
            "<article><p class=x>By {author}<p>{body}</p><p>End</p><nav>Go</nav></article>",
        ),
    ],
)
def test_a_field_is_read_in_a_new_way(site, home, rule, old, new):
    blog(site, f"<p class=v>{old}</p>")
    before = crawled(site, home, {"value": rule})
    blog(site, new)
    assert "updated" not in assert_restored(home, before).diff


@pytest.mark.parametrize(
    ("rule", "old", "new"),
    [
        (TEXT, "{author}", "<p class=author>Ann Lee</p>"),
        (LIST, "{links}", "<p class=tags><a>{tags[0]}</a></p>"),
    ],
)
def test_what_is_right_for_only_some_posts_is_not_proposed(site, home, rule, old, new):
    blog(site, f"<p class=v>{old}</p>")
    crawled(site, home, {"author": rule})
    blog(site, new, row=ROW.replace("{author}", ""))
    result = repair(home.workspace, "blog")
    assert not result.proposals and "--accept" not in result.doubts[0].reason


RECENT = "".join(f'<li><a href="/p/{p["n"]}">{p["title"]}</a>' for p in POSTS[:4])
NEW_ROW = '<li><a href="/p/{n}">{title}</a> <b>{author}</b> <a href="/t/x/">x</a></li>'
FEATURED = '<aside><h2><a href="/p/{n}">{title}</a></h2><b>{author}</b></aside>'
BOXES = {"item_selector": ".row", "link_selector": "a", "fields": {"by": {"selector": ".by"}}}


@pytest.mark.parametrize("listing", [None, BOXES])
@pytest.mark.parametrize(
    "design",
    [
        {"row": NEW_ROW, "around": f"<div><ul>{RECENT}</ul></div><ol>{{rows}}</ol>{{pager}}"},
        {"first": FEATURED},
        {"onward": '<a href="{url}"><i class="icon-right"></i></a>'},
    ],
)
def test_a_listing_with_a_sidebar_a_featured_item_or_an_icon(site, home, listing, design):
    blog(site, "")
    before = crawled(site, home, {}, listing)
    blog(site, "", **design)
    assert_restored(home, before)


def test_a_next_link_that_leads_back_from_the_last_page_is_left_out(site, home):
    blog(site, "")
    before = crawled(site, home, {})
    blog(site, "", onward='<a rel=next href="{url}">Next</a>')
    site["/list2"] = site.pages["/list2"] + '<a rel=next href="/list0">Next</a>'
    [proposal] = assert_restored(home, before).proposals
    assert proposal.new == {"next_selector": "a[rel='next']:not([href='/list0'])"}


def test_paging_is_repaired_for_boxes_that_have_no_link(site, home):
    blog(site, "")
    fields = {"title": {"selector": "a"}}
    before = crawled(site, home, fields, {"item_selector": ".row"}, key=["title"])
    blog(site, "", onward='<a href="{url}">Older posts</a>')
    assert_restored(home, before)


@pytest.mark.parametrize(
    ("row", "first"),
    [
        (
            "<li class=post><h3>{title}</h3><p class=writer>{author}</p></li>",
            '<li class="post top"><h2>{title}</h2><p>Our pick</p><p>{author}</p></li>',
        ),
        ("<li class=post><div>{title}</div><div>{author}</div></li>", None),
    ],
)
def test_boxes_with_no_link_whose_parts_have_no_names(site, home, row, first):
    blog(site, "")
    fields = {"title": {"selector": ".item"}, "author": {"selector": ".by"}}
    before = crawled(site, home, fields, {"item_selector": ".row"}, key=["title"])
    blog(site, "", row, first)
    assert_restored(home, before)


def test_a_page_that_shows_its_record_is_not_said_to_be_built_by_a_script(site, home):
    blog(site, "<p class=v>{day}</p>")
    crawled(site, home, {"value": TEXT})
    blog(site, '<div id="app"></div><script src="/chat.js"></script>')
    [doubt] = repair(home.workspace, "blog").doubts
    assert "nowhere" in doubt.reason


def test_pages_that_show_only_a_notice_do_not_move_a_field_to_the_listing(site, home):
    blog(site, "")
    crawled(site, home, {})
    for post in POSTS:
        site[f"/p/{post['n']}"] = "<h1>Withdrawn</h1>"
    assert repair(home.workspace, "blog").proposals == ()


def test_a_value_that_moved_to_the_page_is_followed_there_and_back(site, home):
    blog(site, "")
    before = crawled(site, home, {}, BOXES)
    blog(site, "<address>{author}</address>", row=ROW.replace("{author}", ""))
    assert assert_restored(home, before).proposals[0].new == {"fields.by": {"selector": "address"}}
    blog(site, "")
    assert "listing.fields.by" in assert_restored(home, before).proposals[0].new


def test_following_links_for_a_moved_value_is_pointed_out(site, home):
    blog(site, "")
    listing = {**BOXES, "follow_links": False}
    before = crawled(site, home, {"title": {"selector": "a"}}, listing)
    blog(site, "<address>{author}</address>", row=ROW.replace("{author}", ""))
    assert "will now request" in assert_restored(home, before).notes[0]


def sizes(markup, box="{}"):
    rows = (markup.format(size=f"{s} {{n}}", cost=f"{c}{{n}}") for c, s in enumerate("SML", 1))
    return box.replace("{}", "".join(rows))


NESTED = {
    "selector": ".v",
    "multiple": True,
    "fields": {"size": {"selector": "b"}, "cost": {"selector": "i", "type": "number"}},
}
STATE = {"within": {"selector": "#state", "as": "json"}, "path": "post.by"}


@pytest.mark.parametrize(
    ("rule", "old", "new"),
    [
        (NESTED, "", sizes("<tr><td class=size>{size}<td class=cost>${cost}", "<table>{}</table>")),
        (NESTED, "", sizes("<p class=v><b>{size}</b> <u>{cost}</u></p>")),
        (STATE, "state", '<script id=state>{{"data": {{"writer": "{author}"}}}}</script>'),
        (STATE, "state", '<script id=app>{{"post": {{"by": "{author}"}}}}</script>'),
        (STATE, "state", "<address>{author}</address>"),
    ],
)
def test_nested_fields_and_pieces_are_repaired(site, home, rule, old, new):
    script = '<script id=state>{{"post": {{"by": "{author}"}}}}</script>'
    blog(site, script if old else sizes("<p class=v><b>{size}</b> <i>{cost}</i></p>"))
    before = crawled(site, home, {"value": rule})
    blog(site, new)
    assert_restored(home, before)


def test_a_nested_field_that_lost_a_part_is_left_alone(site, home):
    blog(site, sizes("<p class=v><b>{size}</b> <i>{cost}</i></p>"))
    crawled(site, home, {"value": NESTED})
    blog(site, sizes("<p class=w><b>{size}</b></p>"))
    result = repair(home.workspace, "blog")
    assert not result.proposals and "cost" in result.doubts[0].reason


def test_a_field_of_a_further_page_is_named_and_not_touched(site, home):
    blog(site, "<p class=v>{author}</p>")
    site.fallback = lambda visit: f"<p class=x>{visit.path}</p>"
    fields = {"by": TEXT, "more": {"page": "more", "selector": ".x"}}
    before = crawled(site, home, fields, pages={"more": {"url": "/more/{title}"}})
    blog(site, "<p class=w>{author}</p>")
    result = assert_restored(home, before)
    assert [each.where for each in result.proposals] == ["fields.by"]
    assert "further request: more" in result.notes[0]


def api(site, reply, item, wrap=json.dumps):
    for page in range(3):
        onward = f"/api{page + 1}" if page < 2 else None
        items = [item(post) for post in POSTS[3 * page : 3 * page + 3]]
        site[f"/api{page}"] = Reply(wrap(reply(items, onward)), headers={"Content-Type": ""})


@pytest.mark.parametrize("is_in_page", [False, True])
def test_an_api_that_renamed_and_moved_its_keys(site, home, is_in_page):
    def wrap(name):
        markup = f"<html><h1>Posts</h1><script id={name}>{{}}</script>" if is_in_page else "{}"
        return lambda data: markup.format(json.dumps(data))

    api(
        site,
        lambda items, onward: {"items": items, "next": onward},
        lambda p: {**p, "url": f"/p/{p['n']}", "parts": [{"id": tag} for tag in p["tags"]]},
        wrap("old"),
    )
    fields = {name: {"path": name} for name in ("title", "author", "tags", "n")}
    fields["parts"] = {"path": "parts", "multiple": True, "fields": {"id": {"path": "id"}}}
    listing = {"items_path": "items", "link_path": "url", "follow_links": False}
    listing |= {"within": {"selector": "#old", "as": "json"}} if is_in_page else {}
    origin = {"url": site.url("/api0"), "pagination": {"next_path": "next"}}
    before = crawled(site, home, fields, listing, sources=[origin])
    api(
        site,
        lambda items, onward: {"data": {"edges": items, "page-info": {"nextUrl": onward}}},
        lambda p: {
            "id": str(p["n"]),
            "old_title": p["title"],
            "node": {"headline": p["title"], "by": {"name": p["author"]}},
            "labels": [{"text": tag} for tag in p["tags"]],
        },
        wrap("new"),
    )
    assert "old_title" not in assert_restored(home, before).diff


JSON = st.recursive(
    st.integers(0, 9) | st.text("a '", max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text('aé-"', max_size=2), inner),
    max_leaves=8,
)


@given(JSON)
def test_every_listed_path_is_valid_and_finds_its_value(data):
    for path, value in json_paths(data):
        found = JsonPath(path).search(data)
        assert found == value or "[*]" in path or "[?" in path
