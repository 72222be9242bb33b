"""Compiled CSS selectors and XPaths, and what they find in a page or a box."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, TypeAlias

import cssselect
from cssselect.parser import FunctionalPseudoElement, Tree
from lxml import etree

from bylgja.extract.attributes import AttributeIndex
from bylgja.extract.css import FUNCTIONS, Translator, parse_group, tag_of, through_tbody
from bylgja.extract.cuts import Menu
from bylgja.extract.document import Scope
from bylgja.extract.errors import NeedsMenuError, NeedsWholePageError, ParseError, RuleError
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import collapse, own_text, visible_text

# `::attr()`, `::text` and an XPath can find text; an XPath also a number or a truth.
Match: TypeAlias = Element | str | float | bool

_MOST_ANCHORS = 8  # past these, one pass over the page is cheaper
_REGEXP_PREFIX = {"re": "http://exslt.org/regular-expressions"}
_XPATH_FAULTS = (etree.XPathError, re.error, ValueError, TypeError)
_XPATH_STRING = re.compile(r""""[^"]*"|'[^']*'""")
_INNERMOST_PREDICATE = re.compile(r"\[([^\[\]]*)\]")
_ROW_STEP = re.compile(r"""("[^"]*"|'[^']*')|(?<!/)(?<!tbody)/tr(?![\w-])""")
_ABSOLUTE_PATH = re.compile(r"\(*/(?:[\w/@:.()\[\]-]|(?<=[/:@])\*)*")
_LOOKS_AHEAD = re.compile(r":(?!(?:not|is|(?:first|nth)-(?:child|of-type))\b)[a-zA-Z]")
_ALL_TEXT = re.compile(r"(?<=[^\s,>+~])\s+\*?::text\b")


class CssSelector:
    """Finds elements in a scope; a box itself only if nothing in it matches. Raises RuleError."""

    def __init__(self, css: str) -> None:
        # To Scrapy, `p ::text` is all the text in a `p`, which is what `p` alone gives here.
        try:
            group = parse_group(_ALL_TEXT.sub("", css))
            self._trees = [each.parsed_tree for each in group]
            self._attribute, self._is_text = _ending(group)
            self._html = _Queries(self._trees, Translator())
        except (cssselect.SelectorError, RecursionError, *_XPATH_FAULTS) as error:
            raise RuleError(f"{css!r} is not a valid CSS selector: {error}.{_hint(css)}") from None
        self._looks_ahead = len(self._html.first) > 1 or any(
            _LOOKS_AHEAD.search(tree.canonical()) for tree in self._trees
        )

    @cached_property
    def _xml(self) -> "_Queries":
        return _Queries(self._trees, Translator(xhtml=True))

    def all(self, scope: Scope) -> list[Match]:
        return [match for match in map(self.take, self.elements(scope)) if match is not None]

    def first(self, scope: Scope) -> Match | None:
        if not (found := self.elements(scope, is_first_enough=True)):
            return None
        taken = self.take(found[0])
        return next(iter(self.all(scope)), None) if taken is None else taken

    def elements(self, scope: Scope, is_first_enough: bool = False) -> list[Element]:
        """The elements that match, whatever `::text` or `::attr()` would take from them."""
        found = self._find(scope, is_first_enough)
        if opening := scope.document.opening:
            if opening.menu and self._may_match_in(opening.menu):
                raise NeedsMenuError
            is_sure = is_first_enough and found and found[0] not in opening.unfinished
            if self._looks_ahead or not is_sure:
                raise NeedsWholePageError
        return found

    def take(self, element: Element) -> Match | None:
        """What the selector's ending takes from an element that it matched."""
        if self._attribute:
            return attribute_of(element, self._attribute)
        return (own_text(element) or visible_text(element)) if self._is_text else element

    def _may_match_in(self, menu: Menu) -> bool:
        if self._html.anchor and self._html.anchor[0] not in menu.words:
            return False
        return any(tag is None or tag in menu.tags for tag in map(tag_of, self._trees))

    def _find(self, scope: Scope, is_first_enough: bool) -> list[Element]:
        if scope.element is None:
            return []
        queries = self._xml if scope.document.format == "xml" else self._html
        if is_first_enough and queries.anchor and not scope.is_box:
            near = _near_anchor(*queries.anchor, scope.document.attributes)
            if near or (near is not None and len(queries.first) == 1):
                return near
        variants = (
            queries.in_box if scope.is_box else queries.first if is_first_enough else queries.all
        )
        for query in variants:
            found: list[Element] = _run(query, scope.element)
            if scope.is_box and len(found) > 1 and found[0] is scope.element:
                del found[0]  # `div:first-child` is true of the first box as well as of its cell
            if found:
                return found[:1] if is_first_enough else found
        return []


class _Queries:
    """For each use, the XPath as written and then, if it differs, the one through `tbody`."""

    def __init__(self, trees: list[Tree], translator: Translator) -> None:
        self.in_box: list[etree.XPath] = []
        self.all: list[etree.XPath] = []
        self.first: list[etree.XPath] = []
        variants = (trees, [through_tbody(tree) for tree in trees])
        for forwards, variant in {translator.forwards(each): each for each in variants}.items():
            self.in_box.append(_compile(forwards))
            self.all.append(_compile(translator.backwards(variant)))
            self.first.append(_compile(translator.backwards(variant, is_first_enough=True)))
        anchor = translator.anchored(trees)
        self.anchor = anchor and (anchor[0], _compile(anchor[1]))


def _near_anchor(word: str, query: etree.XPath, index: AttributeIndex) -> list[Element] | None:
    """The first match, if any, by way of the elements with this word. None if that is no help."""
    for tries, element in enumerate(index.holders(word)):
        if element is None or tries == _MOST_ANCHORS:
            return None
        if found := _run(query, element):
            return [found[0]]
    return []


class XPathSelector:
    """Runs an XPath 1.0 from a scope's element. Raises RuleError."""

    def __init__(self, xpath: str) -> None:
        with_tbody = _ROW_STEP.sub(lambda match: match[1] or "/tbody/tr", xpath)
        try:
            self._variants = [_compile(each) for each in dict.fromkeys((xpath, with_tbody))]
        except _XPATH_FAULTS as error:
            hint = " Write XML tags without their prefix." if "prefix" in str(error) else ""
            raise RuleError(f"{xpath!r} is not a valid XPath 1.0: {error}.{hint}") from None
        *_, outline = _predicates_then_outline(xpath)
        self._is_absolute = bool(_ABSOLUTE_PATH.fullmatch(outline.strip()))

    def all(self, scope: Scope) -> list[Match]:
        if scope.document.opening:
            raise NeedsWholePageError
        if scope.element is None:
            return []
        if not self._is_absolute:
            return self._find(scope.element)
        # It finds the same from every box, so the page is searched once.
        memo = scope.document.memo
        if self not in memo:
            memo[self] = self._find(scope.element)
        found: list[Match] = memo[self]
        return found

    def first(self, scope: Scope) -> Match | None:
        """The first match, past the white space that `text()` finds between tags."""
        return next((m for m in self.all(scope) if not isinstance(m, str) or m.strip()), None)

    def _find(self, element: Element) -> list[Match]:
        for query in self._variants:
            found = _run(query, element)
            if not isinstance(found, list):
                return [found]
            if found:
                return [_node(each) for each in found if not isinstance(each, tuple)]
        return []


Selector: TypeAlias = CssSelector | XPathSelector


def attribute_of(element: Element, name: str) -> str | None:
    """An attribute as written. HTML has lower-cased the names; XML keeps case and namespaces."""
    wanted = name.lower()
    for key, value in element.items():
        if key.lower() == wanted or key.endswith("}" + name.rpartition(":")[2]):
            return value
    return None


def text_of(match: Match | None) -> str:
    return visible_text(match) if isinstance(match, Element) else collapse(str(match or ""))


def _node(found: Element | str) -> Match:
    if isinstance(found, str) or isinstance(found.tag, str):
        return found
    return found.text or ""  # a comment


def _run(query: etree.XPath, element: Element) -> Any:
    try:
        return query(element)
    except _XPATH_FAULTS as error:
        raise ParseError(f"the XPath {query.path!r} failed on this page: {error}") from None


def _compile(xpath: str) -> etree.XPath:
    """libxml2 notices a wrong function, prefix or variable only on reaching it: try them all."""
    uses_regexp = "re:" in xpath
    namespaces = _REGEXP_PREFIX if uses_regexp else None
    query = etree.XPath(
        xpath, namespaces=namespaces, extensions=FUNCTIONS, regexp=uses_regexp, smart_strings=False
    )
    sample = etree.Element("html")
    query(sample)
    for part in _predicates_then_outline(xpath):
        both_sides = re.sub(r"\s(?:and|or)\s", " = ", part)
        sample.xpath(f"self::*[{both_sides}]", namespaces=namespaces, extensions=FUNCTIONS)
    return query


def _predicates_then_outline(xpath: str) -> Iterator[str]:
    """Each predicate, innermost first, and last the whole; all without the predicates inside."""
    rest = _XPATH_STRING.sub("'a'", xpath)
    while predicates := _INNERMOST_PREDICATE.findall(rest):
        yield from predicates
        rest = _INNERMOST_PREDICATE.sub("", rest)
    yield rest


def _ending(group: list[cssselect.Selector]) -> tuple[str | None, bool]:
    """The attribute that `::attr()` names, and whether the selector ends in `::text`."""
    endings = set()
    for ending in (each.pseudo_element for each in group):
        if isinstance(ending, FunctionalPseudoElement):
            if ending.name != "attr" or ending.argument_types() not in (["IDENT"], ["STRING"]):
                raise RuleError("write ::attr(name) with the name of one attribute")
            endings.add((ending.arguments[0].value, False))
        elif ending in (None, "text"):
            endings.add((None, ending == "text"))
        else:
            raise RuleError(f"::{ending} is not in a page's HTML; there are ::text and ::attr()")
    if len(endings) > 1:
        raise RuleError("its parts end differently; give them as a list of fallbacks")
    return endings.pop()


def _hint(css: str) -> str:
    if css.lstrip().startswith(("/", "./", "(")):
        return " It looks like an XPath, which goes under a field's `xpath`."
    if re.search(r"\w:\w", css):
        return " Write an XML tag without its prefix, and a colon in a class as \\\\: in JSON."
    return ""
