"""Finds a product's SKU, GTIN and brand among the labelled values and the declared ones."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from selectolax.lexbor import LexborNode

from bylgja.extract.product import words
from bylgja.extract.product.declared import Claim
from bylgja.extract.product.layout import ASIDE, HIDDEN, LINKED, Layout
from bylgja.extract.product.values import SHOWN

_LEAST_SCORE = 1
_WEIGHTS = {"sku": 6.0, "code": 3.2}
_LONGEST_LABELLED = 90
_CODE = re.compile(r"#?([^\W_][\w./+-]{0,39}(?: (?:[A-Z\d][A-Z\d./-]*)(?![\w:])){0,3})")
_SKU_NAME = re.compile(
    r"\bsku\b|\b(?:product|prod|item|article|art) (?:code|id|number|no|nr|ref|reference)\b|"
    r"\b(?:productcode|articul|artikul|ordernumber)\b"
)
_SKU_ATTRIBUTES = ("data-product-sku", "data-product_sku", "data-sku")
_ID_ATTRIBUTES = (
    "value",
    "data-id",
    "data-product-id",
    "data-productid",
    "data-item-id",
    "data-pid",
)
_URL_NUMBER = re.compile(r"(?<![^\W_])[0-9]{5,20}(?![^\W_])")
_SEGMENT = re.compile(r"\s[|/•·]\s|[(\[]|,\s|\s[-–]\s")
_DIGIT = re.compile(r"\d")


class ScoredCode(NamedTuple):
    score: float
    value: str
    origin: str


class Labelled(NamedTuple):
    kind: str  # the name of a group in `words.LABEL`
    place: int  # the label's index among the layout's texts
    text: str
    is_marked: bool  # a colon or a table says that it is a label


def best_sku(
    layout: Layout, labelled: Sequence[Labelled], claims: Sequence[Claim], urls: Sequence[str]
) -> ScoredCode | None:
    """Return the code that the shop shows its buyers, or else the one that it declares."""
    declared = {_bare(code) for claim in claims for code in (*claim.skus, *claim.other_codes)}
    skus = {_bare(code) for claim in claims for code in claim.skus}
    paths = " ".join(_bare(_after_host(unquote(url))) for url in urls)
    found = []
    for score, value, origin in _shown_skus(layout, labelled):
        bare = _bare(value)
        is_in_url = len(bare) >= 5 and bare in paths
        if score or (is_in_url or bare in declared):
            support = 2.5 * (bare in skus) + 1 * (bare in declared) + 1 * is_in_url
            found.append(ScoredCode((score or 2) + support, value, origin))
    for rank, claim in enumerate(claims):
        # Of several variants, none is the page's own more than another.
        weight = (4 if claim.is_product else 2.5) - 0.1 * rank - 1.5 * (len(claim.skus) > 1)
        for score, codes in ((weight, claim.skus), (1.8 - 0.1 * rank, claim.other_codes)):
            found += [ScoredCode(score, _unlabelled(code), claim.origin) for code in codes[:1]]
    found += _skus_in_attributes(layout)
    usable = (each for each in found if each.score >= _LEAST_SCORE and 0 < len(each.value) <= 64)
    return max(usable, key=lambda each: each.score, default=None)


def sku_in_url(root: LexborNode, claims: Sequence[Claim], urls: Sequence[str]) -> ScoredCode | None:
    """Return a long number in the page's path that its order form or its picture has too."""
    for url in reversed(urls):
        for number in _URL_NUMBER.findall(_after_host(url.partition("?")[0])):
            holders = ", ".join(f'[{name}="{number}"]' for name in _ID_ATTRIBUTES)
            if any(number in (claim.image or "") for claim in claims) or root.css_first(holders):
                return ScoredCode(0, number, "the page's URL")
    return None


def _after_host(url: str) -> str:
    return url.partition("//")[2].partition("/")[2]


def _shown_skus(layout: Layout, labelled: Sequence[Labelled]) -> Iterator[ScoredCode]:
    """Yield the codes in the page's text. One with no label and no telling class scores 0."""
    for kind, index, text, is_marked in labelled:
        code = _code_in(text) if kind in _WEIGHTS else ""
        looks_coded = code.isupper() or (code == text and bool(re.search("[_-]", code)))
        is_plain_word = not _DIGIT.search(code) and not (looks_coded and is_marked)
        if not is_plain_word and (is_marked or code == text or (kind == "sku" and len(text) < 30)):
            yield ScoredCode(_WEIGHTS[kind] - _penalty(layout, index), code, SHOWN)
    for index, (shown, element) in enumerate(layout.texts):
        if len(shown) <= 40 and not element.marks & ASIDE and _DIGIT.search(shown):
            small = (each for each in element.lineage(2) if each.end - each.start <= 2)
            is_named = any(_SKU_NAME.search(each.names) for each in small)
            text = shown.rpartition(": ")[2]  # The label may be in any language.
            if is_named and (code := _code_in(text)) == text.lstrip("#"):
                yield ScoredCode(4.5 - _penalty(layout, index), code, SHOWN)
            elif layout.distance(index) < 30 and not element.marks & (HIDDEN | LINKED):
                is_one_word = " " not in text
                if is_one_word and len(_DIGIT.findall(text)) >= 4 and _code_in(text) == text:
                    yield ScoredCode(0, text, SHOWN)


def _skus_in_attributes(layout: Layout) -> Iterator[ScoredCode]:
    for element in layout.elements:
        if element.tag in ("form", "button", "input") and layout.distance(element.start) < 150:
            get = element.node.attributes.get
            value = get("value") if get("name") == "sku" else None
            value = value or next(filter(None, map(get, _SKU_ATTRIBUTES)), None)
            own = layout.texts[element.start : element.end]
            if value and not any(e.marks & ASIDE for e in (element, *(e for _, e in own[:1]))):
                yield ScoredCode(2, value.strip(), "an attribute")


def _penalty(layout: Layout, index: int) -> float:
    marks = layout.texts[index].element.marks
    return 0.35 * math.log1p(layout.distance(index) / 5) + 1.2 * bool(marks & HIDDEN)


@lru_cache(maxsize=2048)
def _labels_in(shown: str) -> tuple[tuple[str, str, bool], ...]:
    """Return each label's kind, the text after it, and whether it ends in a colon or the like."""
    found = []
    for part in _SEGMENT.split(shown) if ":" in shown or "#" in shown else (shown.lstrip("("),):
        # Lower case would make two characters of this one.
        if match := words.LABEL.match(part.replace("İ", "I").lower()):
            is_marked = any(mark in match[0] for mark in ":：#")
            found.append((match.lastgroup or "", part[match.end() :], is_marked))
    return tuple(found)


def labelled_values(layout: Layout) -> list[Labelled]:
    found = []
    for index, (shown, element) in enumerate(layout.texts):
        if len(shown) > _LONGEST_LABELLED or element.marks & ASIDE:
            continue
        for kind, text, is_marked in _labels_in(shown):
            if text:
                found.append(Labelled(kind, index, text, is_marked))
                continue
            after = index + 1 + (layout.words_at(index + 1) in (":", "#", ".", "："))
            is_clear = is_marked or after > index + 1
            is_clear = is_clear or any(e.tag in ("dt", "th", "td") for e in element.lineage(2))
            value = layout.words_at(after).lstrip(":： ")
            if value and value[-1] != ":" and (is_clear or layout.are_close(index, after, 6)):
                found.append(Labelled(kind, index, value, is_clear))
    return found


def _code_in(text: str) -> str:
    match = _CODE.match(text)
    code = match[1].rstrip("./-") if match else ""
    return code if len(code) >= 3 and code.upper() != "N/A" else ""


def _unlabelled(code: str) -> str:
    """Return a declared code without a label such as `sku:`."""
    label = words.LABEL.match(code.lower())
    return code[label.end() :] if label and label[0][-1] in ": " else code


def _bare(code: str) -> str:
    return re.sub(r"[\W_]", "", _unlabelled(code).lower())


def best_gtin(labelled: Sequence[Labelled], claims: Sequence[Claim]) -> ScoredCode | None:
    """Return the first barcode number whose check digit is right."""
    declared = ((claim.gtin or "", claim.origin) for claim in claims)
    for found in (declared, ((each.text, SHOWN) for each in labelled if each.kind == "gtin")):
        for text, origin in found:
            digits = re.split(r"\D", re.sub("[ -]", "", text))[0]
            total = sum(int(digit) * (1 + 2 * (n % 2)) for n, digit in enumerate(digits[::-1]))
            if len(digits) in (8, 12, 13, 14) and total and total % 10 == 0:
                return ScoredCode(1, digits, origin)
    return None


def best_brand(
    layout: Layout, labelled: Sequence[Labelled], claims: Sequence[Claim]
) -> ScoredCode | None:
    for claim in claims:
        if claim.brand and len(claim.brand) <= 80 and "://" not in claim.brand:
            return ScoredCode(1, claim.brand, claim.origin)
    found = [
        ScoredCode(-_penalty(layout, index), text, SHOWN)
        for kind, index, text, is_marked in labelled
        if kind == "brand" and is_marked and len(text) <= 40 and layout.distance(index) < 400
    ]
    for index in range(max(0, layout.heading_start - 4), layout.heading_end + 8):
        if 1 < len(layout.words_at(index)) <= 40 and not layout.words_at(index).endswith(":"):
            shown, element = layout.texts[index]
            small = (each for each in element.lineage(2) if each.end - each.start == 1)
            if any(re.search(r"product (?:brand|vendor|manufacturer)", e.names) for e in small):
                found.append(ScoredCode(-5, shown, SHOWN))
    return max(found, key=lambda each: each.score, default=None)
