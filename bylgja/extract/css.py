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
from cssselect.parser import CombinedSelector, Element, Function, Tree, parse_series
from cssselect.xpath import XPathExpr

_TOKEN = re.compile(r"""\\.|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|:not\(|.""", re.I | re.S)
_BACKWARDS = {">": "parent::", "+": "preceding-sibling::*[1]/self::"}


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

    def backwards(self, trees: Sequence[Tree]) -> str | None:
        """The same matches from a page's root, as one step. None if only `forwards` will do."""
        tests = [self._test(tree) for tree in trees]
        if None in tests:
            return None
        if len(tests) == 1:
            return f"descendant-or-self::{tests[0]}"
        return f"descendant-or-self::*[{' or '.join(f'self::{test}' for test in tests)}]"

    def _test(self, tree: Tree) -> str | None:
        """A node test with predicates, true of the elements that match `tree`."""
        # Runs joined by `>` or `+`, from the right: each is a test and the steps to its top.
        runs: list[tuple[str, list[str]]] = []
        joint = " "
        rest: Tree | None = tree
        while rest is not None:
            compound = rest.subselector if isinstance(rest, CombinedSelector) else rest
            if joint == "~" or ":scope" in compound.canonical():
                return None
            if joint == " ":
                runs.append((str(self.xpath(compound)), []))
            else:
                runs[-1][1].append(f"{_BACKWARDS[joint]}{self.xpath(compound)}")
            joint, rest = (
                (rest.combinator, rest.selector)
                if isinstance(rest, CombinedSelector)
                else ("", None)
            )
        subject, path = runs[0]
        for test, steps in runs[1:]:
            # The nearest ancestor that starts a whole run is as good as any: no backtracking.
            whole = f"[{'/'.join(steps)}]" if steps else ""
            path += [f"ancestor::{test}{whole}[1]", *steps]
        return f"{subject}[{'/'.join(path)}]" if path else subject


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
    if tree.combinator == ">" and _tag(tree.subselector) == "tr" and _tag(left) in ("table", None):
        left = CombinedSelector(left, ">", Element(None, "tbody"))
    return CombinedSelector(left, tree.combinator, tree.subselector)


def _tag(tree: Tree) -> str | None:
    while not isinstance(tree, Element):
        tree = tree.subselector if isinstance(tree, CombinedSelector) else tree.selector
    return tree.element and tree.element.lower()
