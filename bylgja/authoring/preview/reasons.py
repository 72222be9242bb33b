"""Explains why a field is empty on a page, and counts what it matches."""

import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

from bylgja.authoring.analysis.candidates import jsonld_paths
from bylgja.authoring.analysis.locators import compiled
from bylgja.authoring.analysis.values import Sample, read, unprocessed
from bylgja.config.source import BatchFields, Field, Within
from bylgja.extract.document import Scope
from bylgja.extract.errors import ConversionError, ParseError
from bylgja.extract.fields.field import RowReader, folded_label
from bylgja.extract.fields.nested import BoxFinder
from bylgja.extract.html.tree import Element, Node
from bylgja.extract.jsondata import as_text, first_of
from bylgja.extract.listing.boxes import Box
from bylgja.extract.product import product_of
from bylgja.extract.selectors import Match, XPathSelector
from bylgja.extract.within import Pieces
from bylgja.model.paths import values_at
from bylgja.model.records import Value, is_filled
from bylgja.model.text import count_of, shorten

_NAME = re.compile(r"([.#])(-?[^\W\d][\w-]*)")
_MOST_NAMED = 12


def count_matches(field: Field, scope: Scope) -> int | None:
    """Count the field's elements, or the values at its path. Return None for a computed field."""
    if field.retrieve == "stage":
        return None
    if (field.selectors or field.xpath) and not field.within:
        return len(_found(field, scope))
    raw = replace(unprocessed(field), multiple=True)
    values = read(raw, Sample(Box(scope)))
    return len(values) if isinstance(values, list) else 0


def why_empty(field: Field, scope: Scope) -> str:
    """Explain why a field is empty when no type conversion failed."""
    if field.retrieve == "stage":
        return "its expression gave nothing; check the fields that it reads"
    raw = unprocessed(field)
    if is_filled(value := read(raw, Sample(Box(scope)))):
        return f"its stage made nothing of {shorten(as_text(value), 80)!r}"
    if why := _why_empty_inside(field, scope):
        return why
    if field.retrieve == "jsonld":
        return _about_jsonld(field, scope)
    if field.retrieve == "product":
        is_product = product_of(scope.document).found
        return "the page gives none" if is_product else "this does not look like one product's page"
    found = _found(field, scope)
    if field.selectors and not found:
        return why_no_match(field.selectors[0], scope)
    if field.xpath and not found:
        return "the XPath matches nothing"
    if field.pattern:
        plain = replace(raw, retrieve="attr" if field.attr else "plaintext", pattern=None)
        if is_filled(text := read(plain, Sample(Box(scope)))):
            return f"the pattern {field.pattern!r} is not in {shorten(as_text(text), 120)!r}"
    if field.path:
        data = first_of(scope.data)
        keys = f"; the keys are: {_short_list(list(data))}" if isinstance(data, dict) else ""
        if keys and data is not scope.data:
            keys = keys.replace("the keys are", "it reads a list, and the keys of [0] are", 1)
        return f"the path {field.path!r} finds nothing{keys}"
    match = found[0] if found else scope.node
    element = scope.document.element_of(match) if isinstance(match, Node) else None
    return _about_element(field, element)


def _why_empty_inside(field: Field, scope: Scope) -> str | None:
    if field.within:
        pieces = pieces_of(field.within, scope, field.exclude)
        if isinstance(pieces, str):
            return pieces
        largest = max(pieces, key=lambda piece: len(as_text(piece.data)))
        return f"in the {field.within[-1].format}, {why_empty(replace(field, within=()), largest)}"
    if field.fields and (box := _first_box(field, scope)):
        inner = next((each for each in field.fields if each.retrieve != "stage"), field.fields[0])
        return f"no field matches inside it; for {inner.name}, {why_empty(inner, box)}"
    return None


def why_part_empty(field: Field, value: Value, scope: Scope) -> str | None:
    """Explain the first nested field that is empty in every object of a filled value."""
    for inner in () if field.stage else field.fields:
        found = list(values_at(value, inner.name))
        if inner.is_temporary or not (box := _first_box(field, scope)):
            continue
        if not any(map(is_filled, found)):
            return f"{inner.name} is empty: {why_empty(inner, box)}"
        if inner.fields and (why := why_part_empty(inner, found, box)):
            return f"{inner.name}.{why}"
    return None


def _first_box(field: Field, scope: Scope) -> Scope | None:
    try:
        return next(BoxFinder(field).boxes(scope), None)
    except (ParseError, ConversionError):
        return None


def why_no_match(css: str, scope: Scope) -> str:
    """Explain a failed selector: name a similar class or id, or the part that does match."""
    if scope.element is None:
        return f"{css!r} matches nothing: the reply is JSON, which is read with `path`"
    for mark, name in _NAME.findall(re.sub(r"\[.*?\]|\(.*?\)", "", css)):
        attribute = "class" if mark == "." else "id"
        present = {n: None for e in scope.element.iter("*") for n in e.get(attribute, "").split()}
        if name not in present:
            holding = [each for each in present if name.lower() in each.lower()]
            near = dict.fromkeys((*holding, *get_close_matches(name, present, cutoff=0.7)))
            if near:
                names = ", ".join(mark + each for each in list(near)[:3])
                return f"{css!r} matches nothing, but a near {attribute} exists: {names}"
    last = re.split(r"[\s>+~]+", css.strip())[-1]
    is_simple = re.fullmatch(r"[a-z]*(?:[.#][a-zA-Z][\w-]*)+", last)
    if last != css and is_simple and (found := compiled(last).elements(scope)):
        count = count_of(len(found), "element")
        return f"{css!r} matches nothing, but {last!r} alone finds {count}"
    return f"{css!r} matches nothing"


def why_no_row(batch: BatchFields, name: str, scope: Scope) -> str:
    rows = compiled(batch.selector).all(scope)
    if not rows:
        return why_no_match(batch.selector, scope)
    labels = list(RowReader(batch.key_selector, batch.value_selector).read(scope, rows))
    if not labels:
        return f"no row has both a {batch.key_selector!r} and a {batch.value_selector!r}"
    wanted = next(label for label, mapped in batch.mapping.items() if mapped == name)
    if folded_label(wanted) in map(folded_label, labels):
        return f"the row {wanted!r} has no value"
    return f"no row is labelled {wanted!r}; the labels are: {_short_list(labels)}"


def _found(field: Field, scope: Scope) -> list[Match]:
    try:
        if field.xpath:
            return XPathSelector(field.xpath).all(scope)
        return next(filter(None, (compiled(css).all(scope) for css in field.selectors)), [])
    except ParseError:
        return []


def _about_jsonld(field: Field, scope: Scope) -> str:
    paths = jsonld_paths(scope)
    if not paths:
        return "the page has no JSON-LD"
    near = get_close_matches(field.path or "", paths, n=3) or paths
    return f"the JSON-LD has no {field.path}; it has: {_short_list(near)}"


def _about_element(field: Field, match: Element | None) -> str:
    if field.retrieve == "batch_fields":
        return f"no row has both a {field.key_selector!r} and a {field.value_selector!r}"
    if match is None:
        return "what it finds is empty"
    names = [str(name) for name in match.attrib]
    has = f"; its attributes are: {_short_list(names)}" if names else ""
    lacking = f"attribute {field.attr!r}" if field.attr else "text"
    return f"the <{match.tag!s}> that it finds has no {lacking}{has}"


def _short_list(names: list[str]) -> str:
    shown = ", ".join(shorten(name, 50) for name in names[:_MOST_NAMED])
    return shown + (", …" if len(names) > _MOST_NAMED else "")


def pieces_of(
    steps: Sequence[Within], scope: Scope, exclude: Sequence[str] = ()
) -> list[Scope] | str:
    """Return the pieces that the steps give, or the reason why they give none."""
    try:
        layers = Pieces(steps, exclude).layers(scope)
    except ParseError as error:
        return f"`within` fails: {error}"
    if layers[-1]:
        return layers[-1]
    number = layers.index([]) - 1
    step, is_data = steps[number], layers[number][0].node is None
    name = f"step {number + 1} of `within`" if len(steps) > 1 else "`within`"
    advice = ""
    if is_data and (step.selectors or step.xpath):
        advice = "; the reply is JSON, which is read with `path`"
    elif step.path and not is_data:
        advice = "; the page is not JSON, so use `selector`"
    return f"{name} finds no {step.format} {step.place}{advice}"
