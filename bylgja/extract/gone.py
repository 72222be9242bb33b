"""Recognises the pages that a config's `gone_when` describes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bylgja.config.source import GoneRule
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import text_content
from bylgja.extract.html.visible import collapse, visible_text
from bylgja.extract.jsondata import leaves_of
from bylgja.extract.selectors import CssSelector
from bylgja.model.extraction import Unreadable

_QUOTES = str.maketrans("‘’“”", "''\"\"")


@dataclass(frozen=True, slots=True)
class Gone(Unreadable):
    """A page that says that its item is gone. It counts as a 404, so its fields are not read."""


class GoneRules:
    """Any thread may use it. Raises RuleError."""

    def __init__(self, rules: Sequence[GoneRule]) -> None:
        self._selectors = {e.selector: CssSelector(e.selector) for e in rules if e.selector}
        self._texts = {each.text: _folded(each.text) for each in rules if each.text}
        self._longest_words = [max(text.split(" "), key=len) for text in self._texts.values()]

    def match(self, scope: Scope) -> Gone | None:
        for css, selector in self._selectors.items():
            if selector.first(scope) is not None:
                return _gone(f"the selector {css!r}")
        for shown in self._shown_texts(scope) if self._texts else ():
            for written, text in self._texts.items():
                if text in shown:
                    return _gone(f"the text {written!r}")
        return None

    def _shown_texts(self, scope: Scope) -> Iterator[str]:
        if scope.node is None:
            yield from (_folded(each) for each in leaves_of(scope.data) if isinstance(each, str))
            return
        # Working out what is visible is slow, so first look for one word in all of the text.
        everything = _folded(text_content(scope.node))
        if any(word in everything for word in self._longest_words):
            yield _folded(visible_text(scope.node))


def _gone(rule: str) -> Gone:
    return Gone("no_fields", f"the page counts as a 404, because gone_when finds {rule}")


def _folded(text: str) -> str:
    text = collapse(text).casefold()
    return text if text.isascii() else text.translate(_QUOTES)
