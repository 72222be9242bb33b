"""What a page declares about its product for machines: JSON-LD, microdata, RDFa and Open Graph."""

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal

from selectolax.lexbor import LexborNode

from bylgja.extract.document import Document
from bylgja.extract.errors import ConversionError
from bylgja.extract.html.visible import amount_text, collapse, visible_text
from bylgja.extract.jsondata import first_of
from bylgja.extract.jsonld import LinkedData, LinkedNode
from bylgja.extract.offers import PriceKind, names_in, price_kind
from bylgja.extract.product.layout import likeness
from bylgja.extract.types.numbers import parse_number
from bylgja.extract.wordset import word_set
from bylgja.model.records import Value

_MOST_PRODUCTS = 60
_MOST_OFFERS = 100
_MOST_PROPERTIES = 600
_LARGEST_PRICE = 10**12

_PRODUCT_TYPES = word_set(
    "product productgroup individualproduct productmodel someproducts vehicle car motorcycle"
)
_OTHER_SUBJECTS = word_set(
    "article newsarticle blogposting jobposting recipe collectionpage searchresultspage qapage "
    "discussionforumposting"
)
_OFFER_TYPES = word_set("offer aggregateoffer pricespecification unitpricespecification")
_GTIN_KEYS = ("gtin", "gtin13", "gtin12", "gtin14", "gtin8", "isbn")
_NOT_BUYABLE = re.compile("outofstock|soldout|discontinued|^oos$|unavailable|notavailable|^false$")
_BUYABLE = re.compile("instock|limited|order|presale|only|^available|^true$")
_PLAIN_NUMBER = re.compile(r"\d{1,12}(?:\.(?:\d{1,2}|\d{4,20}|\d\d0))?")
_META_KEYS = {
    "name": ("og:title", "twitter:title"),
    "price": ("product:sale_price:amount", "product:price:amount", "og:price:amount"),
    "regular": ("product:original_price:amount", "og:price:standard_amount"),
    "currency": ("product:price:currency", "og:price:currency"),
    "availability": ("product:availability", "og:availability"),
    "sku": ("product:sku", "product:retailer_part_no"),
    "id": ("product:retailer_item_id",),
    "gtin": ("product:gtin", "product:ean", "product:upc", "og:upc", "product:isbn"),
    "brand": ("product:brand", "og:brand"),
    "image": ("og:image", "og:image:secure_url", "twitter:image"),
    "description": ("og:description", "description"),
}


@dataclass(slots=True)
class Claim:
    """What one kind of data says of the page's product. A list has a value for each variant."""

    origin: str
    is_product: bool = False  # the data calls the page's subject a product
    rivals: int = 0  # other products that it declares with the same standing
    name: str | None = None
    prices: list[Decimal] = field(default_factory=list)
    regular_price: Decimal | None = None
    is_scale_known: bool = True  # if not, its prices may be in cents
    currency: str | None = None
    in_stock: bool | None = None
    skus: list[str] = field(default_factory=list)
    other_codes: list[str] = field(default_factory=list)  # a product id, or the maker's number
    gtin: str | None = None
    brand: str | None = None
    image: str | None = None
    description: str | None = None


def text_in(values: Iterable[Value]) -> str | None:
    return next(iter(texts_among(values)), None)


def texts_among(values: Iterable[Value]) -> list[str]:
    """Return the distinct texts. An object such as a brand or an image gives its name or URL."""
    found: dict[str, None] = {}
    for value in values:
        value = first_of(value)
        if isinstance(value, dict):
            keys = (
                ("contentUrl", "url", "src") if "image" in str(value.get("@type")).lower() else ()
            )
            value = next(filter(None, map(value.get, (*keys, "name", "url", "src"))), None)
        if isinstance(value, str | int) and not isinstance(value, bool):
            text = collapse(html.unescape(str(value)) if ";" in str(value) else str(value))
            if text.lower() not in ("", "null", "none", "undefined", "n/a", "-", "0"):
                found[text] = None
    return list(found)


def amounts_among(values: Iterable[Value], language: str | None) -> list[Decimal]:
    """Return the distinct prices. Shops write 0 for a price that they do not tell."""
    found: dict[Decimal, None] = {}
    for value in values:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            continue
        text = str(value).strip()[:80]
        try:
            if isinstance(value, float) and 0 < value < _LARGEST_PRICE:
                amount = round(Decimal(text), 3)
            elif _PLAIN_NUMBER.fullmatch(text) and not re.fullmatch(r"\d{1,3}\.\d{3}", text):
                amount = round(Decimal(text), 2)
            else:
                amount = parse_number(text, language=language or "en")
        except ConversionError:
            continue
        if 0 < amount < _LARGEST_PRICE:
            found[amount] = None
    return list(found)


def amount_in(values: Iterable[Value], language: str | None) -> Decimal | None:
    return next(iter(amounts_among(values, language)), None)


def stock_among(values: Iterable[Value]) -> bool | None:
    """Return whether any variant can be bought, or None if no value says."""
    names = [re.sub(r"[^a-z]", "", str(each).lower().rpartition("/")[2]) for each in values]
    states = [
        not _NOT_BUYABLE.search(name)
        for name in names
        if _NOT_BUYABLE.search(name) or _BUYABLE.search(name)
    ]
    return any(states) if states else None


class Metadata:
    """The page's `meta` elements, its title and its JSON-LD."""

    def __init__(self, document: Document, root: LexborNode) -> None:
        self._document, self._root = document, root
        self._meta: dict[str, str] = {}
        for node in root.css("meta[content]"):
            get = node.attributes.get
            if (key := get("property") or get("name")) and (content := get("content")):
                self._meta.setdefault(key.lower(), content)
        self._linked = LinkedData([root], document.url, document.base_url)
        self._nodes = self._linked_products()
        title, canonical = root.css_first("title"), root.css_first('link[rel="canonical"]')
        self.titles = texts_among([self._meta.get("og:title"), title.text() if title else None])
        self.names = texts_among(node.get("name") for node in self._nodes)
        self.urls = texts_among(
            [
                document.url,
                canonical.attrs.get("href") if canonical else None,
                self._meta.get("og:url"),
            ]
        )
        types = {name for node in self._linked.top_nodes for name in names_in(node.get("@type"))}
        self.has_other_subject = bool(types & _OTHER_SUBJECTS)

    def claims(self, heading: str) -> list[Claim]:
        """Return what each kind of data says, the most trusted first."""
        titles = [heading, *self.titles]
        found = self._from_linked(titles), self._from_microdata(titles), self._from_meta()
        return [claim for claim in found if claim]

    def _linked_products(self) -> list[LinkedNode]:
        """Return the nodes that may be the page's subject, leaving out the items of lists."""
        data = self._linked
        tops = list(data.top_nodes)
        for key in ("mainEntity", "itemOffered", "itemReviewed", "object"):
            tops += [
                each for each in data.step(list(data.top_nodes), key) if isinstance(each, dict)
            ]
        products = [node for node in tops if names_in(node.get("@type")) & _PRODUCT_TYPES]
        products = products or [node for node in tops if "offers" in node]
        return list({id(node): node for node in products}.values())[:_MOST_PRODUCTS]

    def _from_linked(self, titles: list[str]) -> Claim | None:
        data, language = self._linked, self._document.language
        names = [text_in([node.get("name")]) or "" for node in self._nodes]
        if not names:
            return None
        name, rivals = _best_name(names, titles)
        own = [node for node, each in zip(self._nodes, names, strict=True) if each in (name, "")]
        # A lone node leaves nothing to choose, and its variants may be hundreds.
        choices = data.of_type("Product", is_choosing=True) if len(own) > 1 else []
        chosen = {id(node) for node in choices}
        nodes: list[Value] = [node for node in own if id(node) in chosen] or [*own]
        nodes += [
            node for node in own if id(node) not in chosen and chosen and "hasVariant" in node
        ]
        offers = data.step(nodes, "offers", is_choosing=True)[:_MOST_OFFERS]
        offers += [top for top in data.top_nodes if "itemOffered" in top]
        variants = data.step(nodes, "hasVariant", is_choosing=True)[:_MOST_OFFERS]

        def of(holders: list[Value], *keys: str) -> list[Value]:
            return [value for key in keys for value in data.step(holders, key, is_choosing=True)]

        former = [
            each
            for each in of(offers, "priceSpecification")
            if isinstance(each, dict)
            and each.get("priceType")
            and price_kind(each) in (PriceKind.LIST, PriceKind.NOT_PAID)
        ]
        # The URL may name one variant, whose code is then the more exact.
        all_offers = data.step(nodes, "offers")
        is_named = len(offers) == 1 < len(all_offers)
        own_skus, variant_skus = of(nodes, "sku"), of(offers, "sku") or of(variants, "sku")
        return Claim(
            "JSON-LD",
            is_product=any(names_in(node.get("@type")) & _PRODUCT_TYPES for node in own),
            rivals=rivals,
            name=name or None,
            prices=amounts_among(of(offers, "price", "lowPrice", "Price"), language),
            regular_price=amount_in((each.get("price") for each in former), language),
            currency=text_in(of(offers, "priceCurrency")),
            in_stock=stock_among(of(offers, "availability")),
            skus=texts_among(variant_skus if is_named else own_skus)
            or texts_among(own_skus + variant_skus),
            other_codes=texts_among(of(nodes, "productID", "productGroupID", "mpn")),
            gtin=text_in(
                of(nodes, *_GTIN_KEYS) + of(offers, *_GTIN_KEYS) + of(variants, *_GTIN_KEYS)
            ),
            brand=text_in(of(nodes, "brand", "manufacturer")),
            image=text_in(of(nodes, "image") + of(variants, "image")),
            description=text_in(of(nodes, "description")),
        )

    def _from_microdata(self, titles: list[str]) -> Claim | None:
        items = _microdata(self._root)
        loose = items.pop(None, {})
        names = [text_in(_values(item, "name")) or "" for item in items.values()]
        name, rivals = _best_name(names, titles) if names else ("", 0)
        own = [item for item, each in zip(items.values(), names, strict=True) if each == name]
        fits = not name or max(likeness(name, title) for title in titles) > 0.3
        if not fits and rivals:  # They are all teasers.
            own, name = [], ""
        if len(loose.get("price", ())) > 3:  # So are these.
            loose = {}
        if not (own or loose):
            return Claim("microdata", rivals=rivals) if rivals else None
        # Many themes close the product's element before they come to its price.
        own = own[:1] if not name and len(own) > 2 else own

        def of(*keys: str) -> list[Value]:
            held = [value for item in own for key in keys for value in _values(item, key)]
            return held or [value for key in keys for value in _values(loose, key)]

        return Claim(
            "microdata",
            is_product=bool(own),
            rivals=max(rivals, 0 if name else len(names) - 1),
            name=name or None,
            prices=amounts_among(of("price", "lowprice"), self._document.language),
            currency=text_in(of("pricecurrency", "currency")),
            in_stock=stock_among(of("availability")),
            skus=texts_among(of("sku")),
            other_codes=texts_among(of("productid", "identifier", "mpn")),
            gtin=text_in(of(*_GTIN_KEYS)),
            brand=text_in(of("brand", "manufacturer")),
            image=text_in(of("image")) if own else None,
            description=text_in(of("description")) if own else None,
        )

    def _from_meta(self) -> Claim:
        def of(name: str) -> list[Value]:
            return [self._meta[key] for key in _META_KEYS[name] if key in self._meta]

        language = self._document.language
        return Claim(
            "Open Graph",
            is_product=bool(
                re.search(r"product(?!\.group)", self._meta.get("og:type", "").lower())
            ),
            name=text_in(of("name")),
            prices=amounts_among(of("price"), language)[:1],
            regular_price=amount_in(of("regular"), language),
            currency=text_in(of("currency")),
            in_stock=stock_among(of("availability")),
            skus=texts_among(of("sku")),
            other_codes=texts_among(of("id")),
            gtin=text_in(of("gtin")),
            brand=text_in(of("brand")),
            image=text_in(of("image")),
            description=text_in(of("description")),
        )


def _best_name(names: list[str], titles: list[str]) -> tuple[str, int]:
    """Return the name that is most like the page's titles, and how many others are as good."""
    fits = {name: max(likeness(name, title) for title in titles) for name in names if name}
    best = max(fits, key=fits.__getitem__, default="")
    return best, 0 if fits.get(best, 1) >= 0.75 else len(fits) - 1


_Item = dict[str, list[LexborNode]]


def _microdata(root: LexborNode) -> dict[int | None, _Item]:
    """Return the properties of each product with its offers. None has those outside any."""
    items: dict[int | None, _Item] = {}
    owners: dict[int, tuple[int | None, bool]] = {}
    nodes = root.css("[itemprop], [typeof] [property]")
    for node in nodes[:_MOST_PROPERTIES]:
        get = node.attributes.get
        owner, is_own = _owner(node.parent, owners)
        for name in (get("itemprop") or get("property") or "").lower().split() if is_own else ():
            items.setdefault(owner, {}).setdefault(name.rpartition(":")[2], []).append(node)
    return items


def _owner(
    node: LexborNode | None, known: dict[int, tuple[int | None, bool]]
) -> tuple[int | None, bool]:
    """Return the product around a node, and whether a property there is its own or its offer's."""
    passed = []
    owner: tuple[int | None, bool] = None, True
    while node is not None and node.is_element_node:
        if (found := known.get(node.mem_id)) is not None:
            owner = found
            break
        passed.append(node.mem_id)
        attributes = node.attributes
        types = names_in([*(attributes.get("itemtype") or attributes.get("typeof") or "").split()])
        if types & _PRODUCT_TYPES:
            owner = node.mem_id, True
            break
        if types and not types & _OFFER_TYPES:
            owner = None, any(name.endswith("page") for name in types)
            break
        node = node.parent
    known.update(dict.fromkeys(passed, owner))
    return owner


def _values(item: _Item, key: str) -> Iterator[Value]:
    for node in item.get(key, ())[:20]:
        attributes = node.attributes
        if "itemscope" in attributes:
            node = node.css_first('[itemprop="name"], [itemprop="url"]') or node
            attributes = node.attributes
        is_link = key in ("image", "availability")
        keys = ("content", "href", "src", "resource") if is_link else ("content",)
        stated = next(filter(None, map(attributes.get, keys)), None)
        yield stated or (amount_text(node) if "price" in key else visible_text(node))
