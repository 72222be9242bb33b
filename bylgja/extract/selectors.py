"""Compiles CSS selectors, XPaths and patterns, and runs them on a page or a box."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar

import cssselect
from cssselect.parser import CombinedSelector, FunctionalPseudoElement, Tree
from lxml import etree
from selectolax.lexbor import LexborNode

from bylgja.extract.document import Scope
from bylgja.extract.errors import ParseError, RuleError
from bylgja.extract.html.css import (
    XPATH_FUNCTIONS,
    LexborQuery,
    NotInLexborError,
    XPathTranslator,
    parse_group,
    through_tbody,
)
from bylgja.extract.html.tree import Element, Node, attribute_of, from_lxml, is_same
from bylgja.extract.html.visible import collapse, own_text, visible_text

# `::attr()`, `::text` and an XPath can find text; an XPath also a number or a boolean.
Match: TypeAlias = Node | str | float | bool

_Found = TypeVar("_Found")

_REGEXP_PREFIX = {"re": "http://exslt.org/regular-expressions"}
_XPATH_FAULTS = (etree.XPathError, re.error, ValueError, TypeError)
_XPATH_STRING = re.compile(r""""[^"]*"|'[^']*'""")
_INNERMOST_PREDICATE = re.compile(r"\[([^\[\]]*)\]")
_ROW_STEP = re.compile(r"""("[^"]*"|'[^']*')|(?<!/)(?<!tbody)/tr(?![\w-])""")
_ABSOLUTE_PATH = re.compile(r"\(*/(?:[\w/@:.()\[\]-]|(?<=[/:@])\*)*")
_ALL_TEXT = re.compile(r"(?<=[^\s,>+~])\s+\*?::text\b")


class CssSelector:
    """Finds elements in a scope, and a box itself only if nothing in it matches.

    Raises RuleError.
    """

    def __init__(self, css: str) -> None:
        try:
            # To Scrapy, `p ::text` is all the text in a `p`, which is what `p` alone gives here.
            group, self._queries = _compile_css(_ALL_TEXT.sub("", css))
            self._attribute, self._is_text = _ending(group)
        except (cssselect.SelectorError, RecursionError, *_XPATH_FAULTS) as error:
            raise RuleError(f"{css!r} is not a valid CSS selector: {error}.{_hint(css)}") from None
        self._has_combinator = any(isinstance(each.parsed_tree, CombinedSelector) for each in group)

    def all(self, scope: Scope) -> list[Match]:
        return [match for match in map(self.take, self.nodes(scope)) if match is not None]

    def first(self, scope: Scope) -> Match | None:
        if not (found := self.nodes(scope, is_first_enough=True)):
            return None
        taken = self.take(found[0])
        return next(iter(self.all(scope)), None) if taken is None else taken

    def nodes(self, scope: Scope, is_first_enough: bool = False) -> list[Node]:
        """Return the elements that match, whatever `::text` or `::attr()` would take from them."""
        found = self._find(scope, is_first_enough)
        if found or not self._has_combinator:
            return found
        return _with_rows_in_forms(scope, lambda: self._find(scope, is_first_enough))

    def elements(self, scope: Scope) -> list[Element]:
        """Return `nodes` as lxml elements."""
        return list(map(scope.document.element_of, self.nodes(scope)))

    def take(self, node: Node) -> Match | None:
        """Return what the selector's ending takes from an element that it matched."""
        if self._attribute:
            return attribute_of(node, self._attribute)
        return (own_text(node) or visible_text(node)) if self._is_text else node

    def _find(self, scope: Scope, is_first_enough: bool) -> list[Node]:
        for query in () if scope.node is None else self._queries:
            found = query.find(scope, is_first_enough and not scope.is_box)
            if scope.is_box and len(found) > 1 and is_same(found[0], scope.node):
                del found[0]  # `div:first-child` is true of the first box as well as of its cell
            if found:
                return found
        return []


class _Query:
    """A group of selectors, ready for each engine."""

    def __init__(self, trees: list[Tree]) -> None:
        self._trees = trees
        self._html = _compile(XPathTranslator().group_to_xpath(trees))
        self._counts_siblings = any(re.search("-child|:empty", tree.canonical()) for tree in trees)
        self._xml: etree.XPath | None = None
        self._lexbor: dict[bool, LexborQuery] = {}
        with suppress(NotInLexborError):
            self._lexbor = {is_box: LexborQuery(trees, is_box) for is_box in (False, True)}

    def find(self, scope: Scope, is_first_enough: bool) -> list[Node]:
        if not isinstance(scope.node, LexborNode):
            self._xml = self._xml or _compile(XPathTranslator(True).group_to_xpath(self._trees))
            return list(_run(self._xml, scope))
        if self._lexbor:
            if self._counts_siblings and scope.document.html:
                scope.document.html.prepare_sibling_counts()
            return [*self._lexbor[scope.is_box].find(scope.node, is_first_enough)]
        return list(map(scope.document.node_of, _run(self._html, scope)))


@lru_cache(maxsize=256)
def _compile_css(css: str) -> tuple[Sequence[cssselect.Selector], Sequence[_Query]]:
    """Cached, because checks, `new` and `repair` compile the same selectors again and again."""
    group = parse_group(css)
    trees = [each.parsed_tree for each in group]
    variants = (trees, [through_tbody(tree) for tree in trees])
    return group, [_Query(each) for each in {repr(v): v for v in variants}.values()]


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
        if scope.node is None:
            return []
        if not self._is_absolute:
            return self._find(scope)
        # It finds the same from every box, so the page is searched once.
        return scope.document.once(self, lambda: self._find(Scope.of(scope.document)))

    def first(self, scope: Scope) -> Match | None:
        """Return the first match, skipping the white space that `text()` finds between tags."""
        return next((m for m in self.all(scope) if not isinstance(m, str) or m.strip()), None)

    def elements(self, scope: Scope) -> list[Element]:
        """Return the matches that are elements, as lxml elements."""
        return [scope.document.element_of(m) for m in self.all(scope) if isinstance(m, Node)]

    def _find(self, scope: Scope) -> list[Match]:
        return self._search(scope) or _with_rows_in_forms(scope, lambda: self._search(scope))

    def _search(self, scope: Scope) -> list[Match]:
        for query in self._variants:
            found = _run(query, scope)
            results = found if isinstance(found, list) else [found]
            if results:
                return [_match(each, scope) for each in results if not isinstance(each, tuple)]
        return []


Selector: TypeAlias = CssSelector | XPathSelector


class Exclusion:
    """Finds the parts of an element that `exclude` leaves out. Raises RuleError."""

    def __init__(self, selectors: Iterable[str] = ()) -> None:
        self._selectors = [CssSelector(css) for css in selectors]

    def inside(self, node: Match, scope: Scope) -> Set[Node]:
        if not (self._selectors and isinstance(node, Node)):
            return frozenset()
        box = scope.box(node)
        found = (part for selector in self._selectors for part in selector.nodes(box))
        return {part for part in found if not is_same(part, node)}


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Raises RuleError."""
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise RuleError(f"{pattern!r} is not a valid regular expression: {error}.") from None


def text_of(match: Match | None, skipped: Set[Node] = frozenset()) -> str:
    return visible_text(match, skipped) if isinstance(match, Node) else collapse(str(match or ""))


def _with_rows_in_forms(scope: Scope, find: Callable[[], list[_Found]]) -> list[_Found]:
    """Search again for a selector such as `form td`, written from the source of a table."""
    tree, node = scope.document.html, scope.node
    if not (tree and tree.has_table_forms and isinstance(node, LexborNode)):
        return []
    # A box that is itself such a form stays empty: its rows lie outside it.
    if node.tag == "form" or not node.css_first("form"):
        return []
    with tree.rows_in_forms(node):
        return find()


def _match(result: Element | str | float, scope: Scope) -> Match:
    if not isinstance(result, Element):
        return from_lxml(result) if isinstance(result, str) else result
    is_comment = not isinstance(result.tag, str)
    return from_lxml(result.text or "") if is_comment else scope.document.node_of(result)


def _run(query: etree.XPath, scope: Scope) -> Any:
    assert scope.element is not None
    try:
        return query(scope.element)
    except _XPATH_FAULTS as error:
        raise ParseError(f"the XPath {query.path!r} failed on this page: {error}") from None


def _compile(xpath: str) -> etree.XPath:
    """Compile an XPath and try each predicate, since libxml2 finds some errors only then."""
    uses_regexp = "re:" in xpath
    namespaces = _REGEXP_PREFIX if uses_regexp else None
    query = etree.XPath(
        xpath,
        namespaces=namespaces,
        extensions=XPATH_FUNCTIONS,
        regexp=uses_regexp,
        smart_strings=False,
    )
    sample = etree.Element("html")
    query(sample)
    for part in _predicates_then_outline(xpath):
        both_sides = re.sub(r"\s(?:and|or)\s", " = ", part)
        sample.xpath(f"self::*[{both_sides}]", namespaces=namespaces, extensions=XPATH_FUNCTIONS)
    return query


def _predicates_then_outline(xpath: str) -> Iterator[str]:
    """Yield each predicate, innermost first, and then the XPath, without their own predicates."""
    rest = _XPATH_STRING.sub("'a'", xpath)
    while predicates := _INNERMOST_PREDICATE.findall(rest):
        yield from predicates
        rest = _INNERMOST_PREDICATE.sub("", rest)
    yield rest


def _ending(group: Sequence[cssselect.Selector]) -> tuple[str | None, bool]:
    """Return the attribute that `::attr()` names, and whether the selector ends in `::text`."""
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
