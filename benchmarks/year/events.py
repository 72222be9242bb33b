"""The faults and the honest events of a site. Each function draws one, or raises DoesNotApply."""

from collections.abc import Callable, Sequence
from random import Random

from benchmarks.guard.changes import Change
from benchmarks.guard.faults import FAULTS
from benchmarks.guard.honest import HONEST
from benchmarks.guard.sites import DoesNotApply
from benchmarks.year.serving import Reply
from benchmarks.year.website import NOT_FOUND, Asked, Event, Website

_BLOCK_PAGES = (
    "<title>Just a moment...</title><h1>Checking your browser</h1><p>Enable JavaScript and cookies"
    " to continue.",
    "<title>Harbour</title><h1>Are you a robot?</h1><p>Please solve the captcha to go on.",
    "<title>Access Denied</title><h1>Access Denied</h1><p>Reference #18.2f3a9c",
    "<title>Harbour</title><h1>Einen Augenblick, bitte</h1><p>Ihre Anfrage wird geprüft.",
)


def _require(condition: object) -> None:
    if not condition:
        raise DoesNotApply


def _days(dice: Random, share: float = 1) -> tuple[float, ...]:
    return (share,) * dice.randint(1, 3)


def _refusal(kind: str, variant: str, reply: Reply, site: Website, dice: Random) -> Event:
    """Give this reply to every request, or to those for some or all of the items' pages."""
    scope = (
        dice.choice(("all", "all", "item pages", "half")) if site.design.has_item_pages else "all"
    )

    def answer(site: Website, asked: Asked, _true: Reply) -> Reply | None:
        is_hit = asked.path != "/robots.txt" if scope == "all" else asked.item
        return reply if is_hit and (scope != "half" or site.event.reaches(asked.item)) else None

    shares = _days(dice, 0.5 if scope == "half" else 1)
    variant = f"{variant}, {scope}"
    return Event(kind, variant, True, shares, dice.random(), None, answer, None, scope == "all")


def outage(site: Website, dice: Random) -> Event:
    status = dice.choice((0, 500, 502, 503))
    reply = Reply(status, "<h1>Server error</h1>", {"Retry-After": "1800"} if status == 503 else {})
    return _refusal("outage", str(status or "no answer"), reply, site, dice)


def rate_limit(site: Website, dice: Random) -> Event:
    reply = Reply(429, "Too many requests", {"Retry-After": dice.choice(("600", "3600", "86400"))})
    return _refusal("429", "429", reply, site, dice)


def block_page(site: Website, dice: Random) -> Event:
    status = dice.choice((200, 200, 403))
    return _refusal("block page", str(status), Reply(status, dice.choice(_BLOCK_PAGES)), site, dice)


def redirects(site: Website, dice: Random) -> Event:
    _require(site.design.has_item_pages)
    target = dice.choice(("/", "/login", "/list", site.items[site.live[-1]]["path"]))

    def answer(site: Website, asked: Asked, _true: Reply) -> Reply | None:
        is_hit = asked.item in site.live and asked.path != target and site.event.reaches(asked.item)
        return Reply(302, "", {"Location": target}) if is_hit else None

    shares = _days(dice, dice.choice((1, 1, 0.4)))
    return Event("redirects", f"to {target}", True, shares, dice.random(), answer=answer)


def cut_listing(site: Website, dice: Random) -> Event:
    if site.design.layout == "csv":
        share, is_at_a_line_end = dice.uniform(0.2, 0.8), dice.random() < 0.5

        def cut(_site: Website, asked: Asked, true: Reply) -> Reply | None:
            text = true.text[: int(len(true.text) * share)]
            text = text[: text.rfind("\n") + 1] if is_at_a_line_end else text
            return true._replace(text=text) if asked.page else None

        variant = f"{share:.0%} of the file, {'whole lines' if is_at_a_line_end else 'in a line'}"
        return Event("cut listing", variant, True, _days(dice), dice.random(), answer=cut)
    _require(site.listing_pages >= 3)
    last, size = dice.randrange(1, site.listing_pages - 1), site.design.page_size
    ways: dict[str, Callable[[int], Reply | None]] = {
        "no next link": lambda page: site.listing(page, ends=True) if page == last else None,
        "an empty page": lambda page: site.listing(page, [], ends=True) if page > last else None,
        "a missing page": lambda page: NOT_FOUND if page > last else None,
        "page 1 again": lambda page: site.listing(1, site.listed[:size]) if page > last else None,
    }
    way = dice.choice(sorted(ways))

    def answer(_site: Website, asked: Asked, _true: Reply) -> Reply | None:
        return ways[way](asked.page) if asked.page else None

    variant = f"{way} after page {last}, {'with a' if site.design.has_count else 'no'} count"
    return Event("cut listing", variant, True, _days(dice), dice.random(), answer=answer)


def whole_redesign(site: Website, dice: Random) -> Event:
    design = site.design.redesigned(dice, with_listing=dice.random() < 0.5)
    variant = "with the listing" if design.words != site.design.words else "of the items"
    return Event("whole redesign", variant, True, (1,), dice.random(), design=design)


def gradual_redesign(site: Website, dice: Random) -> Event:
    _require(site.design.has_item_pages)
    design = site.design.redesigned(dice, with_listing=False)
    shares = (0.1, 0.25, 0.5, 0.75, 1)
    return Event("gradual redesign", "of the items", True, shares, dice.random(), design=design)


def _edit(site: Website, dice: Random, changes: Sequence[Change]) -> Change:
    """Choose the kind first, so that a kind with many spellings is no likelier than another."""
    possible = [each for each in changes if each.applies_to(site.design.item)]
    _require(possible)
    kind = dice.choice(sorted({each.kind for each in possible}))
    return dice.choice([each for each in possible if each.kind == kind])


def wrong_values(site: Website, dice: Random) -> Event:
    edit = _edit(site, dice, FAULTS).edit
    shares = _days(dice, dice.choice((1, 1, 1 / 3)))
    return Event("wrong values", edit.__name__, True, shares, dice.random(), edit)


def honest_edit(site: Website, dice: Random) -> Event:
    """A sale, a sell-out, a restyle or the like."""
    change = _edit(
        site, dice, [each for each in HONEST if each.reaches not in (("new",), ("one",))]
    )
    shares = (0.5 if "half" in change.reaches else 1,) * dice.randint(2, 4)
    return Event(change.kind, change.edit.__name__, False, shares, dice.random(), change.edit)


def new_range(site: Website, dice: Random) -> Event:
    _require(site.design.layout != "library")
    site.add_items(len(site.live) // 5, price_factor=dice.choice((1, 4, 10)))
    return Event("new range", "", False, (0,), 0)


def clearance(site: Website, dice: Random) -> Event:
    _require(site.design.layout != "library")
    site.remove_items(int(len(site.live) * dice.uniform(0.1, 0.25)))
    return Event("clearance", "", False, (0,), 0)


def new_urls(site: Website, dice: Random) -> Event:
    _require(site.design.layout == "pages")
    for number in dice.sample(site.live, dice.randint(1, len(site.live))):
        site.update(number, path=f"/p/{number}-{dice.getrandbits(16):x}")
    return Event("new URLs", "", False, (0,), 0)


# Each with its weight.
EVENTS: dict[Callable[[Website, Random], Event], int] = {
    outage: 2,
    rate_limit: 1,
    block_page: 2,
    redirects: 2,
    cut_listing: 2,
    whole_redesign: 3,
    gradual_redesign: 2,
    wrong_values: 5,
    honest_edit: 9,
    new_range: 2,
    clearance: 1,
    new_urls: 1,
}
