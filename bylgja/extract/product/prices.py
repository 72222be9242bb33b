"""Finds the amounts that a page shows, and weighs each as the price that a buyer pays.

A score is a sum of weights. About 0 is as likely to be the price as not.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise

from bylgja.extract.errors import ConversionError
from bylgja.extract.html.cents import join_cents, marks_for
from bylgja.extract.product import words
from bylgja.extract.product.layout import ASIDE, CHOICE, HIDDEN, LINKED, STRUCK, Layout, Region
from bylgja.extract.types.numbers import parse_number
from bylgja.model.numbers import CURRENCY, DIGITS, THOUSANDTHS, has_decimals, respell

_MOST_PRICES = 30
_FARTHEST = 400  # texts after the heading
_LONGEST_TEXT = 160
_LARGEST_TEASER = 40  # texts

_SIGN = (
    r"(?:(?:US|CA?|AU?|NZ|SG?|HK|MX|NT|R) ?\$|(?<![^\W\d])(?:USD|EUR|GBP|CHF|CAD|AUD|NZD|SEK|NOK|"
    r"DKK|PLN|CZK|HUF|RON|BGN|HRK|RSD|RUB|UAH|TRY|ILS|NIS|AED|SAR|QAR|KWD|EGP|MAD|ZAR|NGN|KES|INR|"
    r"PKR|BDT|LKR|JPY|CNY|KRW|TWD|HKD|SGD|MYR|IDR|THB|VND|VNĐ|PHP|BRL|MXN|ARS|CLP|COP|PEN|BYN|KZT|"
    r"LEI|Lei|Kn|рублей|рубл[ья]|евро|лв|тг|ש[\"״]ח|บาท|euros?)(?![^\W\d])|"
    # The general pattern takes any three capitals for a currency, and a page is full of those.
    rf"(?![A-Z]{{3}})(?<![A-Za-zà-ɏА-я])(?:{CURRENCY})(?![A-Za-zà-ɏА-я])|[$£€])"
)
_HAS_SIGN = re.compile(_SIGN)
_MONEY = re.compile(
    rf"(?:(?P<before>{_SIGN}|\bR(?= ?\d))\.? ?)?(?<![\d.,])(?P<digits>(?:{DIGITS})"
    rf"(?:€\d\d(?![\d.,])|[.,] \d\d(?![\d.,]))?)(?P<dash>[.,:][-–—]+)?"
    rf"(?(before)|(?: ?(?P<after>{_SIGN}))?)"
)
_MAY_BE_MONEY = re.compile(
    r"[$£¥¢₠-₿฿￥֏৳﷼円元원đłč]|[A-Z]{2}|[,.:][-–—]|[kK][rn]|[RF][spt\d r]|"
    r"[lL]ei|[eE]ur|S/|Tk|Ksh|евро|тг|лв|грн|дин|\b[рР](?:уб|\b)|[؀-ۿשบ]"
)
_RAND_OR_DASH = re.compile(r"\bR ?\d|[.,:][-–—]")
_DIGIT = re.compile(r"\d")
_PART_AFTER = re.compile(rf"[.,]|[.,€]? ?(?:\d\d|[-–—]+)(?: ?{_SIGN})?\*?|\d{{3}}(?:[.,]\d\d)?")
_PRICE_NAME = re.compile(
    r"price|preis|prix|precio|prezzo|preco|prijs|\b(?:cena|pris|prc|money|cost)"
)
_CURRENT_NAME = re.compile(
    r"\b(?:sales?|special|now|current|final|new|our|actual|main|reduced|offer|selling|best|promo)\b"
    r"|(?:sale|new|our|final)price|pricenew"
)
_FORMER_NAME = re.compile(
    r"\b(?:old|was|before|prev(?:ious)?|former|rrp|mrp|msrp|uvp|orig(?:inal)?|compare|retail|"
    r"list price|price list|pseudo|standard)\b|oldprice|priceold|listprice|wasprice"
)
_OTHER_NAME = re.compile(
    r"\b(?:sav(?:e|ed|ings?)|economy|ship(?:ping)?|delivery|instal+ments?|parcel\w*|financ\w+|"
    r"monthly|credit|klarna|afterpay|unit price|price unit|per unit|base ?price|ppu|tier|ecotax|"
    r"coupon|bonus|loyalty|points|warranty|insurance|subtotal)\b"
)
_NET_NAME = re.compile(r"\b(?:excl(?:uding)?|ex vat|without tax|netto)\b")
_RANGE = re.compile(r"[-–—~]|to|bis|à|a")


@dataclass(slots=True)
class ShownPrice:
    amount: Decimal
    sign: str | None  # its currency, as written
    index: int  # of its text in the layout
    element: Region
    before: str  # the words around it, in lower case
    after: str
    score: float = 0
    is_former: bool = False
    is_other: bool = False  # a saving, a fee or an instalment
    is_above_another: bool = False  # so it may be struck out by a style sheet
    is_net: bool = False  # without tax
    is_current: bool = False  # its tag or class says that it has replaced another price


def shown_prices(layout: Layout, language: str | None) -> tuple[list[ShownPrice], int]:
    """Return the amounts in the page's order, and how many more belong to other products.

    The teasers of those products are set aside in the layout.
    """
    places = dict(_places(layout))
    _set_teasers_aside(layout, (layout.texts[index].element for index in places))
    own = [index for index in places if not layout.texts[index].element.marks & ASIDE]
    nearest = sorted(sorted(own, key=layout.distance)[:_MOST_PRICES])
    prices = _parse(layout, {index: places[index] for index in nearest}, language)
    return list(prices), len(places) - len(own)


def _places(layout: Layout) -> Iterator[tuple[int, bool]]:
    """Yield the index of each text that may hold an amount, and whether its class says so."""
    for index, (shown, element) in enumerate(layout.texts[: layout.heading_end + _FARTHEST]):
        if len(shown) > _LONGEST_TEXT or not _DIGIT.search(shown):
            continue
        is_named = len(shown) < 30 and _has_name(element, _PRICE_NAME, 3)
        beside = (layout.words_at(index + step) for step in (-1, 1, 2, 3))
        if is_named or _has_sign(shown) or any(len(e) < 12 and _has_sign(e) for e in beside):
            yield index, is_named


def _parse(
    layout: Layout, places: Mapping[int, bool], language: str | None
) -> Iterator[ShownPrice]:
    end = 0
    for index, is_named in places.items():
        if index < end:  # These are the cents of the last amount.
            continue
        element = layout.texts[index].element
        start, end, text = _whole_text(layout, index)
        matches = [
            each
            for each in _MONEY.finditer(text)
            if each["before"] or each["after"] or each["dash"] or "€" in each["digits"]
            or (is_named and (each[0] == text.rstrip("* ") or has_decimals(each["digits"])))
        ]  # fmt: skip
        edges = [0, *(edge for each in matches for edge in each.span()), len(text)]
        for number, match in enumerate(matches[:4]):
            before = text[edges[2 * number] : match.start()].strip()
            after = text[match.end() : edges[2 * number + 3]].strip()
            if not number and len(before) < 3:
                before = f"{_neighbour(layout, index, start - 1)} {before}".strip()
            if match is matches[-1] and len(after) < 2:
                after = f"{after} {_neighbour(layout, index, end)}".strip()
            sign = match["before"] or match["after"] or ("€" if "€" in match[0] else None)
            if (amount := _amount(match, language)) and not after.startswith("%"):
                yield ShownPrice(amount, sign, index, element, before.lower(), after.lower())


@lru_cache(maxsize=1024)
def _has_sign(text: str) -> bool:
    """Return whether the text has a currency, or a dash in place of cents."""
    return bool(
        _MAY_BE_MONEY.search(text) and (_HAS_SIGN.search(text) or _RAND_OR_DASH.search(text))
    )


def _whole_text(layout: Layout, index: int) -> tuple[int, int, str]:
    """Join a text with the currency and the cents that have elements of their own."""
    texts, start, end = layout.texts, index, index + 1
    shown, element = texts[index]

    def belongs(other: int) -> bool:
        is_alike = 0 <= other < len(texts) and not (
            (texts[other].element.marks ^ element.marks) & (HIDDEN | STRUCK)
        )
        return is_alike and layout.are_close(index, other, 12)

    has_sign = bool(_HAS_SIGN.search(shown))
    if not has_sign and _HAS_SIGN.fullmatch(layout.words_at(index - 1)) and belongs(index - 1):
        # In `5 € 7 €`, the first sign is not the second amount's.
        follows_amount = layout.words_at(index - 2)[-1:].isdigit()
        if not (follows_amount and _HAS_SIGN.match(layout.words_at(end))):
            start, has_sign = index - 1, True
    while end < index + 5 and belongs(end) and len(shown) < 40:
        part, last = texts[end].words, texts[end - 1].words
        is_sign = not has_sign and len(part) < 24 and bool(_HAS_SIGN.match(part))
        is_sign = is_sign and not _DIGIT.search(part[:5])
        is_open = not re.search(r"[.,]\d\d?\D*$", last) and (last[-1] in "0123456789.,€")
        if not (is_sign or (is_open and _PART_AFTER.fullmatch(part))):
            break
        has_sign, end = has_sign or bool(_HAS_SIGN.search(part)), end + 1
    if end - start == 1:
        return start, end, respell(shown)
    marked = (text.join(marks_for(each.tag, each.names)) for text, each in texts[start:end])
    return start, end, respell(join_cents("".join(marked)))


def _neighbour(layout: Layout, index: int, other: int) -> str:
    """Return the text next to an amount, if it is near enough to be about that amount."""
    shown = layout.words_at(other)
    if len(shown) > 60 or not layout.are_close(index, other, 6) or layout.is_heading(other):
        return ""
    is_hidden = layout.texts[other].element.marks & ~layout.texts[index].element.marks & HIDDEN
    return "" if is_hidden or (_DIGIT.search(shown) and _HAS_SIGN.search(shown)) else shown


def _amount(match: re.Match[str], language: str | None) -> Decimal | None:
    # With a sign before it, `1.299` is read as thousands, except in a currency with three decimals.
    sign = match["before"] or match["after"]
    text = match["digits"] if "€" in match["digits"] else f"${match['digits']}"
    try:
        amount = parse_number(match[0] if sign in THOUSANDTHS else text, language=language or "en")
    except ConversionError:
        return None
    return amount if amount < 10**12 else None


def _has_name(element: Region, name: re.Pattern[str], levels: int) -> bool:
    return any(each.names and name.search(each.names) for each in element.lineage(levels))


def _set_teasers_aside(layout: Layout, prices: Iterable[Region]) -> None:
    """Find the elements that repeat, each with a price and a link to a page of its own."""
    twins: defaultdict[object, dict[Region, None]] = defaultdict(dict)
    for price in prices:
        for element in price.lineage():
            if element.end - element.start > _LARGEST_TEASER or element.parent is None:
                break
            if element.link:
                above = element.parent
                kind = (
                    element.tag,
                    element.names[:12],
                    above.tag,
                    above.names[:12],
                    element.has_image,
                )
                twins[kind][element] = None
    for elements in twins.values():
        apart = [each for each in elements if each.parent not in elements]
        least = 2 if apart[0].has_image and apart[0].names else 3
        if not (apart[0].names or (apart[0].parent and apart[0].parent.names)):
            # Plain table cells are alike everywhere, so only those of one row or list are twins.
            parents = Counter(each.parent for each in apart)
            apart = [each for each in apart if parents[each.parent] >= least]
        if len({each.link for each in apart}) >= least:
            for each in apart:
                layout.set_aside(each.start, each.end)


def weigh(layout: Layout, prices: Sequence[ShownPrice], buttons: Sequence[int]) -> None:
    """Score each price. `buttons` are the indexes of the texts that offer to buy."""
    for price in prices:
        _weigh_alone(layout, price, buttons)
    own = [each for each in prices if not each.element.marks & HIDDEN]
    for price in own:
        # Many themes label the only price "regular".
        if price.is_former and not price.element.marks & STRUCK:
            price.is_former = any(
                each.amount < price.amount and abs(each.index - price.index) <= 15
                for each in own
                if not (each.is_other or each.is_net or each.element.marks & CHOICE)
            )
    for first, second in pairwise(each for each in own if not each.is_other):
        if second.index - first.index <= 5 and layout.are_close(first.index, second.index, 14):
            _weigh_pair(layout, first, second)
    plain = [
        each for each in own if not (each.is_former or each.is_other or each.element.marks & LINKED)
    ]
    if plain:
        min(plain, key=lambda each: layout.distance(each.index)).score += 1
    for price in prices:
        price.score -= 5 * price.is_former + 4 * price.is_other + 1.5 * price.is_net


def _weigh_alone(layout: Layout, price: ShownPrice, buttons: Sequence[int]) -> None:
    element, before, after = price.element, price.before[-40:], price.after[:40]
    marks = element.marks
    price.score = 3 - 0.9 * math.log1p(layout.distance(price.index) / 4)
    price.score -= 2.5 * bool(marks & HIDDEN) + 2 * bool(marks & LINKED)
    names = " ".join(e.names for e in element.lineage(4) if e.end - e.start <= 6)
    own_names = " ".join(e.names for e in element.lineage(3) if e.end - e.start <= 3)
    is_inserted = any(each.tag == "ins" for each in element.lineage(4))
    price.is_current = is_inserted or bool(_CURRENT_NAME.search(own_names))
    is_named = _has_name(element, _PRICE_NAME, 4)
    price.is_former = bool(
        marks & STRUCK
        or (_FORMER_NAME.search(own_names) and not _CURRENT_NAME.search(element.names))
        or (words.FORMER.search(before[-28:]) and not re.search("now|sale|jetzt", before[-12:]))
    )
    # Words between two amounts belong to the second if they end in a colon, and else to the first.
    label = f"{before if before.endswith(':') else ''} {'' if after.endswith(':') else after[:24]}"
    has_tax = words.WITH_TAX.search(label)
    price.is_net = not has_tax and bool(words.WITHOUT_TAX.search(label) or _NET_NAME.search(names))
    price.is_other = bool(
        _OTHER_NAME.search(names)
        or (words.NOT_THE_PRICE.search(before[-28:]) and not words.PRICE_LABEL.search(before[-12:]))
        or (before in ("-", "+") and not layout.is_heading(price.index))
        or before.endswith("=")
        or words.NOT_THE_PRICE_AFTER.match(after)
    )
    wordiness = (
        len(price.before) + len(price.after) if len(layout.words_at(price.index)) > 30 else 0
    )
    price.score += (
        1.5 * is_named
        + 0.5 * (is_named and price.is_current)
        + 0.7 * bool(words.PRICE_LABEL.search(before[-20:]))
        + 0.3 * bool(has_tax)
        + 1.0 * any(-6 <= button - price.index <= 30 for button in buttons)
        - 1.5 * (price.sign is None)
        - 1.0 * bool(marks & CHOICE)
        - min(3, wordiness / 25)
        - 2.0 * bool(words.PER_MEASURE.match(after))
    )


def _weigh_pair(layout: Layout, first: ShownPrice, second: ShownPrice) -> None:
    """Of two prices side by side, the higher is former, includes tax, or ends a range."""
    low, high = sorted((first, second), key=lambda each: each.amount)
    if low.amount == high.amount or low.amount < high.amount / 5 or low.is_former:
        return
    if high.is_former:
        low.score += 0.7
    elif high is second and _RANGE.fullmatch(second.before):
        high.score -= 2
    elif low.is_net and not high.is_net:
        low.is_other = True
    elif low.score > high.score - 1.2 and low.sign == high.sign:
        high.score = min(high.score, low.score) - 1.2
        high.is_former = low.is_current and not high.is_current
        high.is_above_another = layout.are_close(first.index, second.index, 5)
