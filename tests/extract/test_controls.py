import pytest

from tests.extract.pages import URL, listed

ITEMS = "".join(f"<li><a href=/p/{n}>Lamp</a><button>Next</button></li>" for n in range(5))
BY_SELECTOR = {"next_selector": ".next"}


def control(markup, pagination=None, **listing):
    return listed(
        f"<main><ul>{ITEMS}</ul>{markup}</main>",
        sources=[{"url": URL, "pagination": pagination or {}}],
        listing={"item_selector": "main > ul:first-child > li", "link_selector": "a", **listing},
    ).control


@pytest.mark.parametrize("pagination", [{}, BY_SELECTOR, {"next_selector": "a[rel=next]"}])
@pytest.mark.parametrize(
    "markup",
    [
        "<button class=next>Next</button>",
        "<button class='next disabled:opacity-50'>Next page »</button>",
        "<div class='hidden md:flex'><button aria-label='Next page'><svg></svg></button></div>",
        "<a class=next href='javascript:go(2)'>Weiter</a>",
        "<a class=next href='javascript:void(0)'>Next</a>",
        "<a class=next href=\"javascript:__doPostBack('ctl00$lnkNext','')\">Next</a>",
        "<a href=\"javascript:__doPostBack('ctl00$ctl07','')\">&gt;</a>",
        "<a href='javascript:goToPage(2)'>»</a>",
        "<table><tr><td>1<td><a href=\"javascript:__doPostBack('g','Page$2')\">2</a></table>",
        "<a class=next href='#' onclick='go(2); return false'>Next</a>",
        "<a class=next href='#' data-page=2>Next</a>",
        "<a class=next href='#'>Next</a><script src=/app.js></script>",
        "<a class=next href='#page-2'>Next</a>",
        "<span class=next onclick='go(2)'>Next</span>",
        "<form method=post><input type=submit value='Next &gt;'></form>",
        "<nav class=pagination><button>1</button><button>2</button></nav>",
        "<nav class=pagination><button disabled>«</button><button>»</button></nav>",
        "<button>Load more</button>",
        "<div><button>Show more</button></div>",
        "<button>Mehr laden</button>",
        "<p>1-5 of 15</p><button>Next</button>",
    ],
)
def test_a_control_that_needs_a_script_is_found(markup, pagination):
    assert control(markup, pagination).url is None


@pytest.mark.parametrize("pagination", [{}, BY_SELECTOR])
@pytest.mark.parametrize(
    "markup",
    [
        "",
        "<button class=next disabled>Next</button>",
        "<button class=next aria-disabled=true>Next</button>",
        "<a class='next aspNetDisabled'>Next</a>",
        "<button class='next btn--disabled'>Next</button>",
        "<p class='page-item disabled'><a class=next href='#' onclick='go()'>Next</a></p>",
        "<p class=next><button disabled>Next</button></p>",
        "<button class=next hidden>Next</button>",
        "<div style='display:none'><button class=next>Load more</button></div>",
        "<button class='next d-none'>Load more</button>",
        "<template><button class=next>Next</button></template>",
        "<span class=next>Next</span>",
        "<a class=next>Next</a>",
        "<a class=next href='#'>Next</a>",
        "<a class=next href='#' onclick='return false;'>Next</a>",
        "<div class=pager><b>1</b><a class=next href='javascript:;'>Next</a></div>",
        f"<a class=next href='{URL}'>Next</a>",
        "<div class=carousel><button class=next>Next</button></div>",
        "<div class=carousel id=c><a class=next href='#c'>Next</a></div><script></script>",
        "<button class='slick-next next'>Next</button>",
        "<div><img><img><img><button class=next>Next</button></div>",
        "<section><h2>Our friends</h2><button class=next>Next</button></section>",
        "<div id=reviews><div class=pagination><button>Next</button></div></div>",
        "<aside><button>Show more</button></aside>",
        f"<div><p>{'About our lamps. ' * 9}</p><button>Show more</button></div>",
        "<button>Next day delivery</button>",
        "<p>Showing 1-5 of 5</p><button class=next>Next</button>",
        "<p>Page 1 of 1</p><button class=next>Next</button>",
    ],
)
def test_a_control_that_leads_to_no_more_items_is_not(markup, pagination):
    assert control(markup, pagination) is None


def test_a_plain_link_counts_only_if_the_config_meant_to_follow_one():
    link = "<a class=forward href='?page=2'>Next</a>"
    assert control(link) is None
    assert control(link, BY_SELECTOR).url == URL + "?page=2"


def test_a_button_that_the_browser_has_clicked_is_done_with():
    button = "<button class=more>Load more</button>"
    assert control(button, load_more_selector=".more") is None
    assert control(button, scroll=True) is None
    assert control(button, load_more_selector=".renamed").label == "Load more"


def test_a_button_beside_one_items_link_belongs_to_that_item():
    card = "<div><button>Next</button><a href=/p/{}>Lamp</a><button>Show more</button></div>"
    page = listed("".join(map(card.format, range(5))), listing={"link_selector": "a"})
    assert (len(page.entries), page.control) == (5, None)
