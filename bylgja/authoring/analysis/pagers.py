"""Tells a link to the next page of a listing by its words, its names, its icon and its URL."""

import re
from itertools import islice
from urllib.parse import urlsplit

from bylgja.authoring.analysis.elements import name_words, self_and_ancestors, words
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import collapse, visible_text
from bylgja.extract.wordset import word_set

_NOUN = (
    r"(?:pages?|posts?|entries|results?|items?|articles?|stories|products|topics|jobs|news|seite"
    r"|beiträge|einträge|artikel|p[aá]gina|entradas|articoli|billets|berichten|sidan?|side|síða"
    r"|sivu|strona|stran\w*|oldal|sayfa|halaman|trang|σελίδα|страниц\w|сторінка|записи|\d+)"
)
_NEXT = re.compile(
    rf"""\W*(?:go\ to\ (?:the\ )?|zur\ |aller\ à\ la\ |ir\ a\ la\ )?(?:{_NOUN}\ )?
    (?:next|older|earlier|forward|weiter|vor(?:wärts)?|nächsten?|ältere|suivante?s?|suiv
      |plus\ anciens|siguientes?|(?:más\ )?antiguas|següent|successiv[aoi]|avanti|prossim[ao]
      |(?:più\ vecchi|meno\ recenti)|pr[óo]xim[ao]s?|seguinte|(?:mais\ )?antig[ao]s|volgende|oudere
      |nästa|äldre|næste|neste|næsta|seuraava|następn[ae]|dalej|starsze|další|ďalšia|ďalej
      |následující|naslednja|sljedeća|sledeća|következő|următoare?a?|înainte|sonraki|ileri
      |järgmine|kitas|nākamā|berikutnya|selanjutnya|tiếp(?:\ theo)?|sau|επόμεν[ηοα]|далее|дальше
      |след(?:ующ\w+)?|впер[её]д|наступна|далі|следваща|напред|הבא|التالي|التالية|بعدی|अगला|ถัดไป
      |次へ?|次の(?:ページ|\d+件)へ?|下一?[页頁]|后一?页|다음(?:\ ?페이지)?)
    (?:\ {_NOUN}){{0,2}}\W*""",
    re.I | re.X,
)
_MORE = re.compile(
    rf"\W*(?:(?:load|show|view|see) )?(?:more|mehr(?: laden| anzeigen)?|voir plus|ver m[aá]i?s"
    rf"|показать ещ[её])(?: {_NOUN})?\W*",
    re.I,
)
_BACK = re.compile(
    r"\W*(?:last|first|prev|newer|back\b|letzte|erste|zurück|vorherige|derni|précédent|[uú]ltim"
    r"|anterior|preced|laatste|vorige|послед|назад|пред|末页|尾页|上一|最後|前)",
    re.I,
)
_ARROWS = (">", "›", "»", "→", "❯", "⟩", "〉", "＞", "▶", "►", "▸", "⇒", "➔", "->", ">>")
_NEXT_NAME = re.compile(r"(?<![a-z])(?:next(?!js|gen)|(?:page?n?|btn|nav|link|pager|go)next)", re.I)
_ICON = re.compile(
    r"(?:chevron|arrow|arr|angle|caret|triangle|icon)[\w-]{0,12}(?:right|forward)"
    r"|right[_-]?(?:arrow|chevron)|(?<![a-z])(?:next|forward)(?![a-z/])",
    re.I,
)
_LIGATURE = re.compile(r"(?:chevron|arrow|navigate|keyboard)_\w+")  # as an icon font spells it
_PAGER_WORDS = word_set("pagination paginator pager paging pagenav pagenavi paginate pagelink")
_PAGE_IN_URL = re.compile(
    r"(?<![a-z])(?:page[a-z_]{0,7}(?:\d=)?|pagina|pag|pg|pn|p|seite|strona|sida|sayfa|index)"
    r"[=/_-]?(\d{1,5})(?!\d)",
    re.I,
)
_PAGE_NUMBER = re.compile(r"\W{0,2}(?:(?:page|seite|p[aá]gina) )?([0-9]{1,4})\W{0,2}", re.I)
_SPAN = re.compile(r"\[?([0-9]{1,3}) ?- ?([0-9]{1,3})]?")
_ICON_ATTRIBUTES = ("class", "src", "href", "xlink:href", "data-icon", "data-testid", "name")


def says_next(text: str) -> bool:
    return len(text) < 60 and bool(_NEXT.fullmatch(text))


def page_number(link: Element) -> int | None:
    """Return the number that a link such as `2`, `[2]`, `Page 2` or `11-20` stands for."""
    text = visible_text(link)
    if span := _SPAN.fullmatch(text):
        first, last = int(span[1]), int(span[2])
        size = last - first + 1
        return last // size if size >= 5 and last % size == 0 and first % 5 == 1 else None
    match = _PAGE_NUMBER.fullmatch(text)
    return int(match[1]) if match else None


def number_in_url(url: str) -> int | None:
    """Return the page number in a URL such as `/page/2` or `?p=2`."""
    parts = urlsplit(url)
    found = _PAGE_IN_URL.findall(f"{parts.path}?{parts.query}")
    return int(found[-1]) if found else None


def names_pager(element: Element) -> bool:
    """`.page` may be a pager's link, but more often wraps the whole page."""
    named = name_words(element)
    is_small = "page" in named and next(islice(element.iter("a"), 25, None), None) is None
    return element.tag != "body" and (is_small or bool(named & _PAGER_WORDS))


def is_in_pager(link: Element) -> bool:
    return any(map(names_pager, islice(self_and_ancestors(link), 4)))


def captions(link: Element) -> list[str]:
    """Return the link's text, and what it tells those who cannot see its icon."""
    inner = islice(link.iter("*"), 5)
    keys = ("aria-label", "title", "alt", "value")
    said = (collapse(each.get(key, "")) for each in inner for key in keys)
    return [visible_text(link), collapse("".join(map(str, link.itertext()))), *filter(None, said)]


def next_link_score(link: Element, leads_on: bool = False) -> float:
    """Return how surely the link means "next page", or 0 if it does not.

    `leads_on` says that its URL is that of the following page number.
    """
    said = captions(link)
    text, parent = said[0], link.getparent()
    holders = [link, parent] if parent is not None and len(parent) == 1 else [link]
    names = " ".join(e.get(key, "") for e in holders for key in ("class", "id", "data-testid"))
    if "next" in link.get("rel", "").lower().split():
        return 4 + leads_on
    if any(map(says_next, said)):
        return 2 + bool(_NEXT_NAME.search(names)) + 2 * leads_on
    is_back = any(map(_BACK.match, said))
    if not is_back and (_NEXT_NAME.search(names) or "next" in name_words(link)):
        is_last = "last" in name_words(link)
        return 0 if is_last and not leads_on else 2.5 + 2 * leads_on
    if page_number(link) is not None:
        return 0
    if leads_on and len(text) < 40:  # Many blogs call their older posts "previous".
        return 2.8
    if is_back or "last" in words(names):
        return 0
    if any(map(_MORE.fullmatch, said)):
        return 1.5 if text.lower() == "more" or is_in_pager(link) else 0.4
    if text in _ARROWS:
        return 1 - _ARROWS.index(text) / 20
    icon = " ".join((text, *icon_names(link)))
    if (not any(map(str.isalnum, text)) or _LIGATURE.fullmatch(text)) and _ICON.search(icon):
        return (1.2 if is_in_pager(link) else 0.6) / (2 if "double" in icon else 1)
    return 0


def icon_names(link: Element) -> list[str]:
    """Return the classes and file names of the link and of the few elements in it."""
    inner = islice(link.iterdescendants("*"), 4)
    found = (each.get(key, "")[:200] for each in inner for key in _ICON_ATTRIBUTES)
    return [link.get("class", ""), *(each.rpartition("/")[2] for each in found if each)]
