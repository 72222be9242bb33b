"""Reads a page's JSON-LD, and follows paths into it such as `Product.offers.price`."""

import html
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from html.entities import html5

from bylgja.extract.errors import RuleError
from bylgja.extract.former import is_reading_formerly
from bylgja.extract.html.tree import Node, attribute_of, descendants, text_content
from bylgja.extract.jsondata import embedded_json, storable
from bylgja.extract.offers import Fit, PageUrl, PriceKind, names_in, price_kind
from bylgja.model.records import Value

LinkedNode = dict[str, Value]

_PATH = re.compile(r"[^.\s\[\]]+(?:\.[^.\s\[\]]+|\[\d+\])*")
# Only with its semicolon: the `&copy=2` of a URL is no entity.
_ENTITY = re.compile(r"&(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|[A-Za-z0-9]+;)")
_CHOICES = ("offers", "hasVariant", "priceSpecification")  # keys that list alternatives
_MAX_OFFER_DEPTH = 2  # references may lead in a circle


class LinkedData:
    """The JSON-LD blocks inside some elements. A broken block is skipped."""

    def __init__(self, elements: Iterable[Node], url: str = "", base_url: str = "") -> None:
        self._url, self._base_url = url, base_url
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
        self._fits: dict[int, tuple[bool, Fit | None]] = {}
        self._by_id: dict[str, LinkedNode] = {}
        for node in self.nodes:
            if isinstance(name := node.get("@id"), str) and len(node) > len(
                self._by_id.get(name, ())
            ):
                self._by_id[name] = node

    def of_type(self, name: str, is_choosing: bool = False) -> list[LinkedNode]:
        """Return the top nodes of a type, or else the nested ones, which may be other products.

        With `is_choosing`, the variant that the page's URL names comes first, here and in `step`.
        """
        wanted = name.lower()
        tops = [node for node in self.top_nodes if wanted in _types(node)]
        nodes = tops or [node for node in self.nodes if wanted in _types(node)]
        if not is_choosing or len(nodes) < 2:
            return nodes
        # A top node with no offers is not a variant: it says more about the product, like reviews.
        named = self._named_by_url([node for node in tops if "offers" in node] or nodes)
        return named + [node for node in tops if "offers" not in node] if named else nodes

    def step(self, values: list[Value], key: str, is_choosing: bool = False) -> list[Value]:
        """Return `key` of each value, with lists flattened and references followed."""
        # Many references may lead to one node, which is read once.
        nodes = {id(node): node for node in _objects(values)}.values()
        found = [
            self._resolved(each) for node in nodes for each in self._held(node, key, is_choosing)
        ]
        if is_choosing and key in _CHOICES and len(found) > 1:
            return sorted(self._named_by_url(_objects(found)) or found, key=self._kind)
        return found

    def _held(self, node: LinkedNode, key: str, is_choosing: bool) -> list[Value]:
        if is_reading_formerly():
            return self._held_formerly(node, key)
        if key == "offers" and "hasVariant" in node:
            variants = self._parts(node, "hasVariant")
            named = self._named_by_url(variants) if is_choosing else []
            offers = _flat(variant.get(key) for variant in named)
            return offers or _flat([node.get(key)]) or _flat(v.get(key) for v in named or variants)
        if key in _CHOICES and node.get(key) is not None:
            return _flat([node[key]])
        if _is_offer(node):
            return self._of_offer(node, key, is_choosing, _MAX_OFFER_DEPTH)
        return _flat([node.get(key)])

    def _held_formerly(self, node: LinkedNode, key: str) -> list[Value]:
        if node.get(key) is not None or not _types(node) & {"offer", "aggregateoffer"}:
            return _flat([node.get(key)])
        parts = (*self._parts(node, "offers"), *self._parts(node, "priceSpecification"))
        lowest = node.get("lowPrice") if key == "price" else None
        return _flat(part.get(key) for part in parts) or _flat([lowest])

    def _of_offer(self, offer: LinkedNode, key: str, is_choosing: bool, depth: int) -> list[Value]:
        """Return an offer's own `key`, or else that of the offers or the prices that it holds."""
        own = _flat([offer.get(key)])
        inner = self._parts(offer, "offers") if depth else []
        named = self._named_by_url(inner) if is_choosing and not key.startswith("@") else []
        inner = sorted(named or inner, key=self._kind) if is_choosing else inner
        if named or not own:
            held = _flat(self._of_offer(each, key, is_choosing, depth - 1) for each in inner)
            if held:
                return held
        prices = sorted(self._parts(offer, "priceSpecification"), key=price_kind)
        if key == "price":
            return _price_paid(offer, prices)
        return own or _flat(price.get(key) for price in prices)

    def _kind(self, offer: Value) -> PriceKind:
        """Return the kind of the price that an offer would give."""
        if not isinstance(offer, dict) or "priceSpecification" not in offer or offer.get("price"):
            return price_kind(offer)
        kinds = map(price_kind, self._parts(offer, "priceSpecification"))
        # An offer on sale is not preferred to an earlier one, which may be another variant's.
        return max(min(kinds, default=PriceKind.PLAIN), price_kind(offer), PriceKind.PLAIN)

    def _named_by_url(self, nodes: list[LinkedNode]) -> list[LinkedNode]:
        """Return the nodes whose URL fits the page's best, or none if the URLs decide nothing."""
        linked = [self._fit(node) for node in nodes]
        fits = [fit for _, fit in linked]
        best = max(filter(None, fits), default=None)
        if best is None:
            return []
        if best.parameters:
            return [node for node, fit in zip(nodes, fits, strict=True) if fit == best]
        # With no parameter to go by, only a path that tells the nodes apart is a choice.
        is_choice = best == Fit(0, True, True) and any(
            has_link and fit != best for has_link, fit in linked
        )
        return [n for n, fit in zip(nodes, fits, strict=True) if fit == best] if is_choice else []

    def _fit(self, node: LinkedNode) -> tuple[bool, Fit | None]:
        """Return whether the node has a URL, and how well that fits the page's."""
        if id(node) not in self._fits:
            links = self._links(node)
            self._fits[id(node)] = bool(links), self._page_url.fit(links) if links else None
        return self._fits[id(node)]

    def _links(self, node: LinkedNode) -> list[str]:
        """Return the URLs of an offer, or of a variant and its offers."""
        holders = (node, *self._parts(node, "offers"))
        links = [link for each in holders for link in _flat([each.get("url")])]
        ids = [each["@id"] for each in holders if "?" in str(each.get("@id"))]
        return [link for link in links + ids if isinstance(link, str)]

    @cached_property
    def _page_url(self) -> PageUrl:
        return PageUrl(self._url, self._base_url)

    def _parts(self, node: LinkedNode, key: str) -> list[LinkedNode]:
        if key not in node:
            return []
        parts = _objects(map(self._resolved, _flat([node[key]])))
        return list({id(part): part for part in parts}.values())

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

    def search(self, data: LinkedData, wants_all: bool = False) -> Iterator[Value]:
        """Yield each value that the path finds. Raises ConversionError if one is too deep.

        Offers keep the page's order for `wants_all`, and where the path goes on with an index.
        """
        wants_all = wants_all or is_reading_formerly()
        chooses = [not (wants_all or key.isdecimal()) for key in (*self._keys, "")]
        found: list[Value] = list(data.of_type(self._type, chooses[0]))
        for key, is_choosing in zip(self._keys, chooses[1:], strict=True):
            if key.isdecimal():
                found = found[int(key) : int(key) + 1]
            else:
                found = data.step(found, key, is_choosing)
        return (_unescaped(storable(value)) for value in found)


def _price_paid(offer: LinkedNode, prices: list[LinkedNode]) -> list[Value]:
    """Return what a buyer pays, from an offer and its price specifications, the best first."""
    stated = [(price_kind(each), each["price"]) for each in prices if each.get("price") is not None]
    paid = _flat(price for kind, price in stated if kind == stated[0][0] <= PriceKind.PLAIN)
    if own := _flat([offer.get("price")]):
        former = (str(price) for kind, price in stated if kind > PriceKind.PLAIN)
        return paid if paid and str(own[0]) in former else own
    only = _flat(price for kind, price in stated[:1] if kind < PriceKind.NOT_PAID)
    return paid or _flat([offer.get("lowPrice")]) or only


def _types(node: LinkedNode) -> set[str]:
    return names_in(node.get("@type"))


def _is_offer(node: LinkedNode) -> bool:
    return "priceSpecification" in node or bool(_types(node) & {"offer", "aggregateoffer"})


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
