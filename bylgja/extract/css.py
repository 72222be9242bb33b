"""CSS selectors to XPath that libxml2 runs quickly.

cssselect walks from left to right, and libxml2 then merges what each step found, in quadratic
time. Here a selector becomes one pass over the page that tests each element from right to left.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import cssselect
from cssselect.parser import (
    Attrib,
    Class,
    CombinedSelector,
    Element,
    Function,
    Hash,
    Tree,
    parse_series,
)
from cssselect.xpath import XPathExpr, is_safe_name

_TOKEN = re.compile(r"""\\.|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|:not\(|.""", re.I | re.S)
_BACKWARDS = {
    " ": "ancestor::",
    ">": "parent::",
    "+": "preceding-sibling::*[1]/self::",
    "~": "preceding-sibling::",
}


class Translator(cssselect.HTMLTranslator):
    """cssselect's meanings, without counting all of an element's siblings where a few will do."""

    def xpath_element(self, selector: Element) -> XPathExpr:
        if self.xhtml and selector.element:  # the names in an XML tree have lost their prefixes
            selector = Element(None, selector.element.rpartition(":")[2])
        return super().xpath_element(selector)

    def xpath_direct_adjacent_combinator(self, left: XPathExpr, right: XPathExpr) -> XPathExpr:
        return left.join("/following-sibling::*[1]/self::", right)

    def xpath_nth_child_function(
        self, xpath: XPathExpr, function: Function, last: bool = False, add_name_test: bool = True
    ) -> XPathExpr:
        axis = "following-sibling::" if last else "preceding-sibling::"
        counted = super().xpath_nth_child_function(XPathExpr(), function, last).condition
        if not counted:
            return xpath
        step, place = parse_series(function.arguments)
        if abs(step) > 1 or place < 1 or not (add_name_test or xpath.element != "*"):
            call = _count_call(is_after=last, is_of_type=not add_name_test)
            return xpath.add_condition(counted.replace(f"count({axis}*)", call))
        siblings = axis + ("*" if add_name_test else xpath.element)
        if step >= 0 and place > 1:
            xpath.add_condition(f"{siblings}[{place - 1}]")
        return xpath if step > 0 else xpath.add_condition(f"not({siblings}[{place}])")

    def xpath_nth_of_type_function(self, xpath: XPathExpr, function: Function) -> XPathExpr:
        return self.xpath_nth_child_function(xpath, function, add_name_test=False)

    def xpath_nth_last_of_type_function(self, xpath: XPathExpr, function: Function) -> XPathExpr:
        return self.xpath_nth_child_function(xpath, function, last=True, add_name_test=False)

    def xpath_first_child_pseudo(self, xpath: XPathExpr) -> XPathExpr:
        return xpath.add_condition("not(preceding-sibling::*[1])")

    def xpath_last_child_pseudo(self, xpath: XPathExpr) -> XPathExpr:
        return xpath.add_condition("not(following-sibling::*[1])")

    def xpath_only_child_pseudo(self, xpath: XPathExpr) -> XPathExpr:
        return self.xpath_last_child_pseudo(self.xpath_first_child_pseudo(xpath))

    def xpath_first_of_type_pseudo(self, xpath: XPathExpr) -> XPathExpr:
        if xpath.element == "*":
            return xpath.add_condition(f"{_count_call(is_after=False, is_of_type=True)} = 0")
        return xpath.add_condition(f"not(preceding-sibling::{xpath.element}[1])")

    def xpath_last_of_type_pseudo(self, xpath: XPathExpr) -> XPathExpr:
        if xpath.element == "*":
            return xpath.add_condition(f"{_count_call(is_after=True, is_of_type=True)} = 0")
        return xpath.add_condition(f"not(following-sibling::{xpath.element}[1])")

    def xpath_only_of_type_pseudo(self, xpath: XPathExpr) -> XPathExpr:
        return self.xpath_last_of_type_pseudo(self.xpath_first_of_type_pseudo(xpath))

    def xpath_attrib_includes(self, xpath: XPathExpr, name: str, value: str | None) -> XPathExpr:
        if not value or value.split() != [value]:
            return super().xpath_attrib_includes(xpath, name, value)
        word, padded = self.xpath_literal(value), self.xpath_literal(f" {value} ")
        return xpath.add_condition(
            f"contains({name}, {word}) "
            f"and contains(concat(' ', normalize-space({name}), ' '), {padded})"
        )

    def forwards(self, trees: Sequence[Tree]) -> str:
        """Matches that start at the context element or inside it."""
        return " | ".join(f"descendant-or-self::{self.xpath(tree)}" for tree in trees)

    def backwards(self, trees: Sequence[Tree], is_first_enough: bool = False) -> str:
        """The same matches from a page's root, in one pass."""
        if any(":scope" in tree.canonical() for tree in trees):
            return self.forwards(trees)
        tests = [self._test(tree) for tree in trees]
        test = tests[0] if len(tests) == 1 else f"*[self::{' or self::'.join(tests)}]"
        if not is_first_enough:
            return f"descendant-or-self::{test}"
        if len(trees) == 1 and (name := _rare_attribute(trees[0])):
            # Listing one attribute of a page costs a third of testing each element for it.
            name = name if self.xhtml else name.lower()
            return f"(descendant-or-self::*/@{name})[parent::{test}][1]/.."
        return f"descendant-or-self::{test}[1]"

    def anchored(self, trees: Sequence[Tree]) -> tuple[str, str] | None:
        """A word in an attribute of each match or of an ancestor; the first match from there."""
        if len(trees) > 1 or ":scope" in trees[0].canonical():
            return None
        compounds, joints = _unchained(trees[0])
        for compound, joint in zip(compounds, ["", *joints], strict=True):
            if joint in ("", " ", ">") and (word := max(_words(compound), key=len, default="")):
                return word, f"{'descendant' if joint else 'self'}::{self._test(trees[0])}[1]"
        return None

    def _test(self, tree: Tree) -> str:
        """A node test, true of the elements that match `tree`.

        It has one predicate, because a `[1]` after it stops only the last predicate early.
        """
        compounds, joints = _unchained(tree)
        subject = self.xpath(compounds[0])
        # Built from the far end. A run is the steps between two descendant combinators; the
        # nearest element that starts a whole run is as good as any, so nothing backtracks.
        path: list[str] = []
        run: list[str] = []
        for compound, joint in reversed(list(zip(compounds[1:], joints, strict=True))):
            step = f"{_BACKWARDS[joint]}{self.xpath(compound)}"
            if joint in " ~":
                step += f"[{'/'.join(run)}][1]" if run else "[1]"
            run.insert(0, step)
            if joint == " ":
                path, run = run + path, []
        return str(subject.add_condition("/".join(run + path)) if joints else subject)


def _unchained(tree: Tree) -> tuple[list[Tree], list[str]]:
    """A selector's compounds and the combinators between them, from the right."""
    compounds, joints = [], []
    while isinstance(tree, CombinedSelector):
        compounds.append(tree.subselector)
        joints.append(tree.combinator)
        tree = tree.selector
    return [*compounds, tree], joints


def _words(compound: Tree) -> Iterator[str]:
    """Texts that stand in the attributes of every element that matches."""
    while not isinstance(compound, Element):
        if isinstance(compound, Class):
            yield compound.class_name
        elif isinstance(compound, Hash):
            yield compound.id
        elif isinstance(compound, Attrib) and compound.operator in ("=", "~=", "^=", "$=", "*="):
            yield (compound.value.value or "") if compound.value and not compound.flag else ""
        compound = compound.selector


def _rare_attribute(tree: Tree) -> str | None:
    """An attribute that every match has, for a selector that names no tag to look for."""
    part = _unchained(tree)[0][0]
    while not isinstance(part, Element) and tag_of(part) is None:
        if isinstance(part, Hash):
            return "id"
        if isinstance(part, Attrib) and part.operator != "!=" and not part.namespace:
            return part.attrib if is_safe_name(part.attrib) else None
        part = part.selector
    return None


def _count_call(is_after: bool, is_of_type: bool) -> str:
    return f"count-siblings({int(is_after)}, {int(is_of_type)})"


def _count_siblings(context: Any, is_after: float, is_of_type: float) -> int:
    """XPath's own count starts afresh for each element; this counts a parent's children once."""
    element = context.context_node
    parent = element.getparent()
    key = (parent, is_after, is_of_type)
    if key not in context.eval_context:
        family = [element] if parent is None else parent.iterchildren("*", reversed=bool(is_after))
        counters: defaultdict[str, Iterator[int]] = defaultdict(count)
        context.eval_context[key] = {
            each: next(counters[each.tag if is_of_type else ""]) for each in family
        }
    return int(context.eval_context[key][element])


# What the translator's XPaths need beside the standard functions.
FUNCTIONS: Any = {(None, "count-siblings"): _count_siblings}


def parse_group(css: str) -> list[cssselect.Selector]:
    """Parse as cssselect does, but with `:not(a, b)`, and `> a` for `:scope > a`."""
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
        parts.append("):not(" if token == "," and brackets[-1:] == [":not("] else token)
        is_at_start = (token == "," and not brackets) or (is_at_start and token.isspace())
    return cssselect.parse("".join(parts))


def through_tbody(tree: Tree) -> Tree:
    """`table > tr`, as one writes it from a page's source, turned into `table > tbody > tr`."""
    if not isinstance(tree, CombinedSelector):
        return tree
    left = through_tbody(tree.selector)
    if (
        tree.combinator == ">"
        and tag_of(tree.subselector) == "tr"
        and tag_of(left) in ("table", None)
    ):
        left = CombinedSelector(left, ">", Element(None, "tbody"))
    return CombinedSelector(left, tree.combinator, tree.subselector)


def tag_of(tree: Tree) -> str | None:
    while not isinstance(tree, Element):
        tree = tree.subselector if isinstance(tree, CombinedSelector) else tree.selector
    return tree.element and tree.element.lower()
