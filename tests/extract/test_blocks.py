import pytest

from bylgja.extract.blocks import looks_blocked
from tests.extract.pages import page

PROSE = "<p>A lamp of brass, with a linen shade.</p>" * 60


@pytest.mark.parametrize(
    "markup",
    [
        "<title>Just a moment...</title>",
        "<h1>Access Denied</h1>" + PROSE,
        "<p>Please verify you are human.",
        "<p>We are down for maintenance.",
        "<div class=g-recaptcha></div>",
        '{"error": "Too many requests"}',
    ],
    ids=lambda markup: markup[:30],
)
def test_an_interstitial_looks_blocked(markup):
    assert looks_blocked(page(markup))


def test_a_short_notice_inside_heavy_markup_looks_blocked():
    icons = "<div><span><i></i></span></div>" * 400
    assert looks_blocked(page(f"{icons}<p>Please verify you are human.</p>{icons}"))


@pytest.mark.parametrize(
    "markup",
    [
        "",
        "<h1>Lamp</h1><p>Needs little maintenance.",
        "<h1>Lamp</h1><script>alert('access denied')</script>",
        f"<h1>Lamp</h1>{PROSE}<div class=g-recaptcha>Solve the captcha to write to us</div>",
    ],
    ids=lambda markup: markup[:40],
)
def test_an_ordinary_page_does_not(markup):
    assert not looks_blocked(page(markup))
