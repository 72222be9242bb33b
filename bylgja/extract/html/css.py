"""Hands a CSS selector to the engine that can run it. cssselect parses every selector.

lexbor runs it on HTML. On XML, and for the few forms that lexbor lacks, cssselect turns it into
an XPath.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import cssselect
from cssselect import parser as syntax
from cssselect.parser import Tree
from cssselect.xpath import XPathExpr
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from bylgja.extract.html.tree import FLAG_ATTRIBUTES, following_siblings
from bylgja.extract.wordset import word_set

_TOKEN = re.compile(r"""\\.|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|:not\(|--|.""", re.I | re.S)
_NEEDS_ESCAPE = re.compile(r"^[\d-]|[^a-zA-Z0-9_-]")
_LEXBOR_PSEUDO_CLASSES = word_set(
    "empty first-child first-of-type last-child last-of-type only-child only-of-type root"
)
# No page can have this attribute, because `>` would end its tag.
_MARK = "bylgja>found"
_MARKED = r"[bylgja\>found]"


def parse_group(css: str) -> list[cssselect.Selector]:
    """Parse as cssselect does, but also accept `:not(a, b)`, `.--a`, and `> a` for `:scope > a`."""
    parts: list[str] = []
    brackets: list[str] = []
    is_at_start = True
    for token in _TOKEN.findall(css):
        if is_at_start and token in (">", "+", "~"):
            parts.append(":scope ")
        if token.endswith("(") and not token.startswith("\\"):
            brackets.append(token.lower())
        elif token == ")" and brackets:
            brackets.pop()
        elif token == "--":  # A name may start with two hyphens, but cssselect needs one escaped.
            token = r"-\-"
        parts.append("):not(" if token == "," and brackets[-1:] == [":not("] else token)
        is_at_start = (token == "," and not brackets) or (is_at_start and token.isspace())
    return cssselect.parse("".join(parts))


def through_tbody(tree: Tree) -> Tree:
    """Turn `table > tr`, as one writes it from a page's source, into `table > tbody > tr`."""
    if not isinstance(tree, syntax.CombinedSelector):
        return tree
    left = through_tbody(tree.selector)
    is_row = tree.combinator == ">" and _tag_of(tree.subselector) == "tr"
    if is_row and _tag_of(left) in ("table", None):
        left = syntax.CombinedSelector(left, ">", syntax.Element(None, "tbody"))
    return syntax.CombinedSelector(left, tree.combinator, tree.subselector)


def _tag_of(tree: Tree) -> str | None:
    while not isinstance(tree, syntax.Element):
        tree = tree.subselector if isinstance(tree, syntax.CombinedSelector) else tree.selector
    return tree.element and tree.element.lower()


class NotInLexborError(Exception):
    """lexbor lacks a part of the selector, or reads it differently."""


@dataclass(frozen=True, slots=True)
class _Part:
    """A stretch of a selector that lexbor runs in one search."""

    combinator: str  # what joins it to the part before it
    css: str
    texts: tuple[str, ...]  # the arguments of `:contains()` at its end
    is_scope: bool
    searches: int  # its combinators that try many elements: the space and `~`


class LexborQuery:
    """A group of selectors, run by lexbor on a page or in a box. Raises NotInLexborError.

    Most selectors are one search. The others are split into parts, and each part is searched for
    next to the matches of the part before it, which carry a temporary attribute. This gives
    `:scope` and `:contains()`, keeps a selector from matching a box's ancestors, and avoids
    lexbor's backtracking, whose time grows with the depth to the power of the selector's length.
    """

    def __init__(self, trees: Sequence[Tree], is_in_box: bool) -> None:
        self._chains = [_split(tree, is_in_box) for tree in trees]
        parts = [part for chain in self._chains for part in chain]
        is_one_search = not any(part.combinator or part.texts or part.is_scope for part in parts)
        self._css = ", ".join(part.css for part in parts) if is_one_search else None
        empty_page = LexborHTMLParser("")
        try:
            for part in parts:
                empty_page.css(part.css)
        except SelectolaxError:
            raise NotInLexborError from None

    def find(self, top: LexborNode, is_first_enough: bool) -> list[LexborNode]:
        """Return the matches that start at `top` or inside it, in document order."""
        if self._css and is_first_enough:
            return [] if (first := top.css_first(self._css)) is None else [first]
        if self._css:
            return list(dict.fromkeys(top.css(self._css)))  # a group can repeat a match
        found = [_follow(chain, top) for chain in self._chains]
        if sum(map(bool, found)) < 2:
            return max(found, key=len)
        roots = max((_reach(chain, top) for chain in self._chains), key=len)
        return _search_marked({node for nodes in found for node in nodes}, roots, _MARKED)


def _follow(chain: list[_Part], top: LexborNode) -> list[LexborNode]:
    found: list[LexborNode] = []
    for part in chain:
        if part.combinator:
            css = f"{_MARKED} {part.combinator} {part.css}"
            is_inside_one = len(found) == 1 and part.combinator in (" ", ">")
            found = _search_marked(found, found if is_inside_one else _reach(chain, top), css)
        elif part.is_scope:
            first = top if part.css == "*" else top.css_first(part.css)
            found = [top] if first is not None and first.mem_id == top.mem_id else []
        else:
            found = top.css(part.css)
        for text in part.texts:
            found = [node for node in found if text in node.text()]
        if not found:
            break
    return list(dict.fromkeys(found))


def _reach(chain: list[_Part], top: LexborNode) -> list[LexborNode]:
    """List the elements that can hold a match: `+ dd` leads from a box to its sibling."""
    sideways = re.match("[+~]*", "".join(part.combinator for part in chain))
    hops = sideways[0] if sideways else ""
    if not hops or (first := top.css_first(chain[0].css)) is None or first.mem_id != top.mem_id:
        return [top]
    return [top, *islice(following_siblings(top), None if "~" in hops else len(hops))]


def _search_marked(
    marked: Iterable[LexborNode], roots: list[LexborNode], css: str
) -> list[LexborNode]:
    attributes = [node.attrs for node in marked]
    for each in attributes:
        each[_MARK] = "1"
    try:
        return list(dict.fromkeys(node for root in roots for node in root.css(css)))
    finally:
        for each in attributes:
            del each[_MARK]


def _split(tree: Tree, is_in_box: bool) -> list[_Part]:
    if not isinstance(tree, syntax.CombinedSelector):
        return [_part("", tree)]
    *earlier, last = _split(tree.selector, is_in_box)
    part = _part(tree.combinator, tree.subselector)
    searches = last.searches + part.searches
    # lexbor can miss a match if a compound with `:is()` or the like is not the last.
    if is_in_box or last.texts or last.is_scope or searches > 1 or ":" in last.css:
        return [*earlier, last, part]
    css = f"{last.css} {part.combinator} {part.css}"
    return [*earlier, _Part(last.combinator, css, part.texts, False, searches)]


def _part(combinator: str, compound: Tree) -> _Part:
    tests, texts, is_scope = [], [], False
    while not isinstance(compound, syntax.Element | syntax.CombinedSelector):
        if isinstance(compound, syntax.Function) and compound.name == "contains":
            texts.append(compound.arguments[0].value or "")
        elif isinstance(compound, syntax.Pseudo) and compound.ident == "scope":
            is_scope = True
        else:
            tests.append(_spell_test(compound))
        compound = compound.selector
    if not isinstance(compound, syntax.Element) or compound.namespace:
        raise NotInLexborError
    tag = _escaped(compound.element) if compound.element else ""
    css = "".join([tag, *reversed(tests)]) or "*"
    return _Part(combinator, css, tuple(texts), is_scope, int(combinator in (" ", "~")))


def _spell_compound(compound: Tree) -> str:
    part = _part("", compound)
    if part.texts or part.is_scope:
        raise NotInLexborError
    return part.css


def _spell_test(test: Tree) -> str:
    # As attributes, classes and ids keep their case on a page that has no doctype.
    if isinstance(test, syntax.Class):
        return f'[class~="{_escaped(test.class_name)}"]'
    if isinstance(test, syntax.Hash):
        return f'[id="{_escaped(test.id)}"]'
    if isinstance(test, syntax.Attrib) and not test.namespace and ":" not in test.attrib:
        return _spell_attribute(test)
    if isinstance(test, syntax.Pseudo) and test.ident in _LEXBOR_PSEUDO_CLASSES:
        return f":{test.ident}"
    if isinstance(test, syntax.Function) and test.name.startswith("nth-"):
        return ":{}({}n{:+})".format(test.name, *syntax.parse_series(test.arguments))
    if isinstance(test, syntax.Negation):
        return f":not({_spell_compound(test.subselector)})"
    if isinstance(test, syntax.Matching | syntax.SpecificityAdjustment):
        return f":is({','.join(map(_spell_compound, test.selector_list))})"
    if isinstance(test, syntax.Relation):
        relatives = (
            f"{combinator.value or ''}{_spell_compound(selector.parsed_tree)}".strip()
            for combinator, selector in test.arguments
        )
        return f":has({','.join(relatives)})"
    raise NotInLexborError


def _spell_attribute(test: syntax.Attrib) -> str:
    name = _escaped(test.attrib)
    if test.value is None:
        return f"[{name}]"
    value = _escaped(test.value.value or "")
    spelled = f'[{name}{test.operator.lstrip("!")}"{value}" {test.flag or ""}]'
    if test.operator == "!=":
        return f":not({spelled})" if value else f"[{name}]:not({spelled})"
    return f':is({spelled},[{name}=""])' if name == value and name in FLAG_ATTRIBUTES else spelled


def _escaped(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda character: f"\\{ord(character[0]):06x}", text)


class XPathTranslator(cssselect.HTMLTranslator):
    """cssselect's translator, which also accepts `.price:nth-of-type(2)`, with no tag."""

    def group_to_xpath(self, trees: Sequence[Tree]) -> str:
        return " | ".join(f"descendant-or-self::{self.xpath(tree)}" for tree in trees)

    def xpath_element(self, selector: syntax.Element) -> XPathExpr:
        if self.xhtml and selector.element:  # the names in an XML tree have lost their prefixes
            selector = syntax.Element(None, selector.element.rpartition(":")[2])
        return super().xpath_element(selector)

    def xpath_function(self, function: syntax.Function) -> XPathExpr:
        if not function.name.endswith("-of-type"):
            return super().xpath_function(function)
        as_child = function.name.replace("-of-type", "-child")
        counted = syntax.Function(syntax.Element(), as_child, function.arguments)
        return self._of_type(function.selector, super().xpath_function(counted))

    def xpath_pseudo(self, pseudo: syntax.Pseudo) -> XPathExpr:
        if pseudo.ident not in ("first-of-type", "last-of-type", "only-of-type"):
            return super().xpath_pseudo(pseudo)
        tests = {"first": ["preceding"], "last": ["following"], "only": ["preceding", "following"]}
        axes = tests[pseudo.ident.removesuffix("-of-type")]
        condition = " and ".join(f"count({axis}-sibling::*) = 0" for axis in axes)
        return self._of_type(pseudo.selector, XPathExpr(condition=condition))

    def _of_type(self, subject: Tree, counted: XPathExpr) -> XPathExpr:
        condition = re.sub(r"count\((\w+)-sibling::\*\)", r"count-of-type('\1')", counted.condition)
        return self.xpath(subject).add_condition(condition or "1 = 1")


def _count_of_type(context: Any, axis: str) -> int:
    element = context.context_node
    return sum(1 for _ in element.itersiblings(element.tag, preceding=axis == "preceding"))


# What the translator's XPaths need beside the standard functions.
XPATH_FUNCTIONS: Any = {(None, "count-of-type"): _count_of_type}
