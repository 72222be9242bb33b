"""Reads a page's JSON-LD, and follows paths into it such as `Product.offers.price`."""

import html
import re
from collections.abc import Iterable, Iterator
from html.entities import html5

from bylgja.extract.errors import RuleError
from bylgja.extract.html.tree import Node, attribute_of, descendants, text_content
from bylgja.extract.jsondata import embedded_json, storable
from bylgja.model.records import Value

LinkedNode = dict[str, Value]

_PATH = re.compile(r"[^.\s\[\]]+(?:\.[^.\s\[\]]+|\[\d+\])*")
# Only with its semicolon: the `&copy=2` of a URL is no entity.
_ENTITY = re.compile(r"&(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|[A-Za-z0-9]+;)")
# Where an offer keeps what it does not state itself.
_OFFER_PARTS = ("offers", "priceSpecification")


class LinkedData:
    """The JSON-LD blocks inside some elements. A broken block is skipped."""

    def __init__(self, elements: Iterable[Node]) -> None:
        blocks = [
            block
            for element in elements
            for script in descendants(element, "script")
            if "ld+json" in (attribute_of(script, "type") or "").lower()
            for block in embedded_json(text_content(script))
        ]
        tops = _objects(blocks)
        self.top_nodes = [node for top in tops for node in (top, *_objects([top.get("@graph")]))]
        self.nodes = list(_all_objects(blocks))
        self._by_id: dict[str, LinkedNode] = {}
        for node in self.nodes:
            if isinstance(name := node.get("@id"), str) and len(node) > len(
                self._by_id.get(name, ())
            ):
                self._by_id[name] = node

    def of_type(self, name: str) -> list[LinkedNode]:
        """Return the top nodes of a type, or else the nested ones, which may be other products."""
        wanted = name.lower()
        return [node for node in self.top_nodes if wanted in _types(node)] or [
            node for node in self.nodes if wanted in _types(node)
        ]

    def step(self, values: list[Value], key: str) -> list[Value]:
        """Return `key` of each value, with lists flattened and references followed."""
        # Many references may lead to one node, which is read once.
        nodes = {id(node): node for node in _objects(values)}.values()
        return [self._resolved(each) for node in nodes for each in self._held(node, key)]

    def _held(self, node: LinkedNode, key: str) -> list[Value]:
        if node.get(key) is not None or not _types(node) & {"offer", "aggregateoffer"}:
            return _flat([node.get(key)])
        parts = _objects(map(self._resolved, _flat(node.get(name) for name in _OFFER_PARTS)))
        lowest = node.get("lowPrice") if key == "price" else None
        return _flat(part.get(key) for part in parts) or _flat([lowest])

    def _resolved(self, value: Value) -> Value:
        if not isinstance(value, dict):
            return value
        if "@value" in value:
            return value["@value"]
        name = value.get("@id")
        is_reference = isinstance(name, str) and value.keys() <= {"@id", "@type"}
        return self._by_id.get(str(name), value) if is_reference else value


class LinkedPath:
    """A path made of a type, then keys or list indexes. Raises RuleError."""

    def __init__(self, path: str) -> None:
        if not _PATH.fullmatch(path):
            raise RuleError(
                f"{path!r} is not a JSON-LD path. Write a type and then keys, "
                "like Product.offers.price."
            )
        self._type, *self._keys = re.findall(r"[^.\[\]]+", path)

    def search(self, data: LinkedData) -> Iterator[Value]:
        """Yield each value that the path finds. Raises ConversionError if one is too deep."""
        found: list[Value] = list(data.of_type(self._type))
        for key in self._keys:
            found = found[int(key) : int(key) + 1] if key.isdecimal() else data.step(found, key)
        return (_unescaped(storable(value)) for value in found)


def _types(node: LinkedNode) -> set[str]:
    names = (name for name in _flat([node.get("@type")]) if isinstance(name, str))
    return {re.split("[/:#]", name)[-1].lower() for name in names}


def _flat(values: Iterable[Value]) -> list[Value]:
    flat: list[Value] = []
    stack = list(values)[::-1]
    while stack:
        value = stack.pop()
        if isinstance(value, list):
            stack += reversed(value)
        elif value is not None:
            flat.append(value)
    return flat


def _objects(values: Iterable[Value]) -> list[LinkedNode]:
    return [value for value in _flat(values) if isinstance(value, dict)]


def _all_objects(values: list[Value]) -> Iterator[LinkedNode]:
    """Yield objects level by level, so that the main entity precedes those that it mentions."""
    level = _objects(values)
    while level:
        yield from level
        level = _objects(value for node in level for value in node.values())


def _unescaped(value: Value) -> Value:
    if isinstance(value, str):
        return _ENTITY.sub(_character, value)
    if isinstance(value, list):
        return [_unescaped(each) for each in value]
    if isinstance(value, dict):
        return {key: _unescaped(each) for key, each in value.items()}
    return value


def _character(entity: re.Match[str]) -> str:
    return html.unescape(entity[0]) if entity[1][0] == "#" else html5.get(entity[1], entity[0])
