"""Fields for a config that was given no example, from what the pages say of themselves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bylgja.authoring import names
from bylgja.authoring.locators import quoted
from bylgja.authoring.matches import Sample, from_attribute, read, texts
from bylgja.authoring.new.examples import choices, finished
from bylgja.authoring.survey import children, is_about_another
from bylgja.authoring.trials import linked_paths
from bylgja.config.source import Field, FieldType
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import visible_text
from bylgja.extract.wordset import word_set
from bylgja.model.records import Value, is_filled

_MOST_FIELDS = 16
_ABOUT_THE_SITE = word_set(
    "BreadcrumbList WebSite SearchAction ItemList SiteNavigationElement ImageObject"
)
_LEFT_OUT = word_set(
    "url mainEntityOfPage potentialAction publisher review itemListElement position"
)
_META = {
    "description": ("meta[name='description']", "meta[property='og:description']"),
    "image": ("meta[property='og:image']",),
    "price": ("meta[property='product:price:amount']", "meta[property='og:price:amount']"),
    "author": ("meta[name='author']",),
    "date_published": ("meta[property='article:published_time']",),
}
_TYPES: dict[str, FieldType] = {
    **dict.fromkeys(("price", "rating", "salary"), "number"),
    "count": "integer",
    "date": "date",
    **dict.fromkeys(("image", "logo"), "url"),
}
_VALUE_ATTRIBUTES = {"meta": "content", "img": "src", "link": "href", "time": "datetime"}


def page_fields(samples: Sequence[Sample]) -> list[Field]:
    """The heading, then JSON-LD, microdata and meta tags, each as far as it adds something."""
    chosen: dict[str, Field] = {}
    seen: list[list[Value]] = []
    offers = (_heading(samples), _linked(samples[0]), _microdata(samples[0]), _meta())
    for rule in (each for offer in offers for each in offer):
        values = [read(rule, sample) for sample in samples]
        filled = [value for value in values if is_filled(value)]
        is_flat = len(filled) > 2 and len(set(map(repr, filled))) == 1
        is_of_site = is_flat and rule.retrieve != "jsonld" and "itemprop" not in rule.selectors[0]
        if rule.name in chosen or values in seen or is_of_site or 2 * len(filled) < len(samples):
            continue
        seen.append(values)
        chosen[rule.name] = _typed(rule, samples, len(filled))
    return list(chosen.values())[:_MOST_FIELDS]


def box_fields(samples: Sequence[Sample]) -> list[Field]:
    """A field for each column of a table, or for each part of a box that has a class."""
    chosen: dict[str, Field] = {}
    for name, text in _parts(samples[len(samples) // 2]):
        if name and text and name not in chosen and len(chosen) < _MOST_FIELDS:
            for choice in choices(name, [text], samples)[:1]:
                chosen[name] = finished(choice, samples)
    return list(chosen.values())


def _heading(samples: Sequence[Sample]) -> Iterator[Field]:
    """The first heading that speaks of the item and not of the site."""
    shown = [
        [text for element, text in texts(sample.scope).items() if element.tag == tag and text]
        for tag in ("h1", "h2", "title")
        for sample in (samples[0], samples[-1])
    ]
    for first, last in zip(shown[::2], shown[1::2], strict=True):
        for text in [text for text in first if text not in last or len(samples) == 1][:1]:
            for choice in choices("title", [text.removesuffix("¶").strip()], samples)[:1]:
                yield choice.field
                return


def _linked(sample: Sample) -> Iterator[Field]:
    paths = [p for p in linked_paths(sample.scope) if p.partition(".")[0] not in _ABOUT_THE_SITE]
    kinds = [path.partition(".")[0] for path in paths]
    main = max(
        kinds, key=lambda k: (k not in ("WebPage", "Organization"), kinds.count(k)), default=""
    )
    for path in paths:
        kind, *keys = path.split(".")
        if kind == main and not _LEFT_OUT.intersection(keys):
            is_vague = len(keys) > 1 and keys[-1] in ("name", "value")
            rule = Field(names.slug(keys[0 if is_vague else -1]), retrieve="jsonld", path=path)
            values = read(replace(rule, multiple=True), sample)
            is_list = isinstance(values, list) and len(values) > 1 and "offers" not in keys
            yield replace(rule, multiple=is_list)


def _microdata(sample: Sample) -> Iterator[Field]:
    for element in texts(sample.scope):
        name = element.get("itemprop", "")
        if not name.isalnum() or name in _LEFT_OUT or element.get("itemscope") is not None:
            continue
        if is_about_another(element, sample.scope):
            continue
        owners = [
            each.get("itemprop", "") for each in element.iterancestors() if each.get("itemprop")
        ]
        if _LEFT_OUT.intersection(owners):
            continue
        css = f"[itemprop={quoted(name)}]"
        if name == "name" and owners and owners[0].isalnum():
            name, css = owners[0], f"[itemprop={quoted(owners[0])}] {css}"
        rule = Field(names.slug(name), (css,))
        held = "content" if element.get("content") else _VALUE_ATTRIBUTES.get(str(element.tag), "")
        yield from_attribute(rule, held) if element.get(held or "content") else rule


def _meta() -> Iterator[Field]:
    yield Field("title", ("meta[property='og:title']",), retrieve="attr", attr="content")
    for name, selectors in _META.items():
        yield from (Field(name, (css,), retrieve="attr", attr="content") for css in selectors)


def _typed(rule: Field, samples: Sequence[Sample], filled: int) -> Field:
    """With the type that its name suggests, if all its values convert."""
    said = names.words(rule.name)
    for word, kind in _TYPES.items():
        typed = replace(rule, type=kind)
        if word in said and sum(is_filled(read(typed, each)) for each in samples) == filled:
            return typed
    return rule


def _parts(sample: Sample) -> Iterator[tuple[str, str]]:
    box = sample.scope.element
    if box is not None and box.tag == "tr":
        headers = _headers(box)
        for place, cell in enumerate(children(box)):
            header = names.slug(headers[place]) if place < len(headers) else ""
            yield header or _name_of(cell) or f"column_{place + 1}", visible_text(cell)
        return
    for element, text in texts(sample.scope).items():
        is_leaf = not any(_name_of(each) for each in element.iterdescendants("*"))
        if is_leaf and element is not box:
            is_heading = element.tag in ("h2", "h3", "h4")
            yield _name_of(element) or ("title" if is_heading else ""), text


def _headers(row: Element) -> list[str]:
    table = next(row.iterancestors("table"), row)
    heads = (each for each in table.iter("tr") if all(c.tag == "th" for c in children(each)))
    return next(([visible_text(cell) for cell in children(head)] for head in heads), [])


def _name_of(element: Element) -> str:
    stable = (
        n for n in names.classes(element) if not names.is_generated(n) and not names.is_layout(n)
    )
    return names.slug(element.get("itemprop") or next(stable, ""))
