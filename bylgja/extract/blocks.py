"""Recognises block pages, so that they are not mistaken for a change of layout."""

import re

from selectolax.lexbor import LexborNode

from bylgja.extract.decoding import decode
from bylgja.extract.document import Scope
from bylgja.extract.errors import ParseError
from bylgja.extract.html.tree import HtmlTree
from bylgja.extract.html.visible import shows_more_than, visible_text
from bylgja.extract.jsondata import reported_error
from bylgja.model.fetching import Page

_READ_BYTES = 500_000
_SHORT_CHARACTERS = 1500

_PHRASES = re.compile(
    r"""access\ (?:to\ this\ \w+\ )?(?:is\ |has\ been\ )?(?:denied|blocked|restricted)
      | just\ a\ moment | attention\ required | pardon\ our\ interruption
      | checking\ (?:your\ browser|if\ the\ site\ connection) | security\ check(?:point)?\b
      | (?:are\ you|you\ are|you['’]re|i['’]m|i\ am)\ (?:not\ )?(?:an?\ )?(?:human|robot|bot)\b
      | robot\ check | human\ verification | bot\ (?:detect|protect|verif) | \bcaptcha\b
      | (?:unusual|suspicious|automated)\ (?:traffic|activity|access|requests|queries)
      | too\ many\ requests | rate\ limit(?:ed|\ exceeded) | 403\ forbidden | ^forbidden$
      | (?:you\ have|you['’]ve|ip(?:\ address)?\ has)\ been\ (?:\w+\ )?(?:blocked|banned)
      | request\ (?:was\ |has\ been\ )?(?:blocked|rejected|unsuccessful)
      | url\ was\ rejected | enable\ javascript\ and\ cookies | ddos[\ -](?:protection|guard)
      | (?:under|down\ for|scheduled|undergoing)\ maintenance | maintenance\ mode | ^maintenance$
      | be\ (?:right\ back|back\ (?:soon|shortly))
      | (?:service|site)\ (?:is\ )?(?:temporarily\ )?unavailable
      | zugriff\ verweigert | wartungsarbeiten | accès\ refusé | acceso\ denegado""",
    re.I | re.X,
)
# What the challenge pages of the common bot-protection services load.
_CHALLENGE_MARKERS = re.compile(
    r"_cf_chl_opt|cf-browser-verification|captcha-delivery\.com|px-captcha|awswaf\.com"
    r"|_Incapsula_Resource|anubis_challenge|g-recaptcha|h-captcha|cf-turnstile"
)


def looks_blocked(page: Page) -> bool:
    """Return whether the page is a captcha, a refusal or a maintenance notice.

    Ordinary pages mention these too, so on a long page only the title and main heading count.
    """
    root = _parsed(page)
    return root is not None and tree_looks_blocked(root, page)


def page_headings(page: Page) -> list[str]:
    """Return the texts with which a page says what it shows, whatever its design."""
    root = _parsed(page)
    return [visible_text(each)[:500] for each in root.css("title, h1, h2")[:20]] if root else []


def _parsed(page: Page) -> LexborNode | None:
    markup, _ = decode(page.body[:_READ_BYTES], page.content_type)
    try:
        return HtmlTree(markup.encode(errors="replace")).root
    except ParseError:
        return None


def is_refusal(page: Page, scope: Scope) -> bool:
    """Return whether a page that is already parsed is blank, a block page or an API's error."""
    if tree := scope.document.html:
        return not shows_more_than(tree.root, 0) or tree_looks_blocked(tree.root, page)
    return reported_error(scope.data) is not None


def tree_looks_blocked(root: LexborNode, page: Page) -> bool:
    """Return what `looks_blocked` would, for a page that is already parsed."""
    if any(_PHRASES.search(visible_text(each)[:200]) for each in root.css("title, h1")):
        return True
    if shows_more_than(root, _SHORT_CHARACTERS):
        return False
    text = visible_text(root)
    markup, _ = decode(page.body[:_READ_BYTES], page.content_type)
    return bool(_PHRASES.search(text) or (len(text) < 300 and _CHALLENGE_MARKERS.search(markup)))
