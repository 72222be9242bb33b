"""Works out the provenance of each value as it is read. This runs for every field of every page."""

import re
from collections.abc import Callable
from dataclasses import fields

from selectolax.lexbor import LexborNode

from bylgja.config.source import Field
from bylgja.extract.document import Scope
from bylgja.extract.fields.field import FieldReader, Located
from bylgja.extract.fields.provenance.forms import Unit, is_amount, is_money_name, unit_in
from bylgja.extract.fields.provenance.places import describe, holder_of, short_hash, unit_beside
from bylgja.extract.jsondata import first_of
from bylgja.extract.product import product_of
from bylgja.extract.types.currencies import currency_named
from bylgja.model.records import Value

# These keys of a field judge its value, and do not change how it is read.
_NOT_READING = ("required", "optional", "volatile", "min", "max", "matches", "one_of")
_DECLARED_CURRENCY = '[itemprop="priceCurrency"], meta[property$="price:currency"]'
_CURRENCY_KEY = re.compile(r"currency[^.]*$", re.I)
_CURRENCY_IN_JSON = re.compile(r'urrency(?:_?[cC]ode)?"\s*:\s*"([A-Z]{3})"')


def rule_of(*read_by: Field) -> str:
    """Return a hash that changes when these fields are read in another way."""
    settings = [
        (key.name, getattr(field, key.name))
        for field in read_by
        for key in fields(field)
        if key.name not in _NOT_READING and getattr(field, key.name) != key.default
    ]
    return short_hash(repr(settings), 3)


class Tracer:
    """Describes where one field's values come from."""

    def __init__(self, reader: FieldReader, rule: str) -> None:
        field = reader.field
        self.reader = reader
        self.name = field.name
        self.rule = rule
        self.is_money = is_money_name(f"{field.name} {field.path or ''}")
        # The unit of `weight` may be in `weight_unit`, and that of `weight.value` in `weight.unit`.
        path = field.path or ""
        stems = "|".join(map(re.escape, (path, path.rpartition(".")[0] or path)))
        self._unit_keys = re.compile(rf"(?:{stems})[._]?units?(?:_?code)?", re.I)
        self.reads_json = field.retrieve in ("json", "jsonld", "product") or bool(field.within)
        self.reads_text = not (field.attr or self.reads_json)

    def trace(self, found: Located, value: Value, scope: Scope) -> str:
        """Return the stored provenance of `value`, which is what was found, after conversion."""
        node, has_amount = found.node, is_amount(value)
        form = f"{self.rule}|{self._unit(found, scope) if has_amount else ''}"
        if node is None or not isinstance(scope.node, LexborNode) or self.reads_json:
            return form
        holder = holder_of(node, value) if has_amount and self.reads_text else node
        return f"{form}|{describe(holder, found.text, scope, has_amount)}"

    def _unit(self, found: Located, scope: Scope) -> Unit:
        if self.reader.field.retrieve == "product":
            stated = product_of(scope.document).value("currency") if self.is_money else None
            return Unit(currency_named(stated) or "")
        if found.node is not None and self.reads_text:
            return unit_beside(found.node, found.text)
        unit = unit_in(found.text)
        if any(unit):
            return unit
        if self.is_money:
            return Unit(_declared_currency(found.node, scope) or "")
        stated = _stated(scope.data, self._unit_keys.fullmatch)
        return unit_in(f"1 {stated}") if stated else unit


def _declared_currency(node: LexborNode | None, scope: Scope) -> str | None:
    """Return the currency that the data states beside a bare price."""
    if not isinstance(scope.node, LexborNode):
        return currency_named(_stated(scope.data, _CURRENCY_KEY.search))
    if node is not None and node.tag == "script":
        stated = _CURRENCY_IN_JSON.search(node.text())
        return currency_named(stated[1]) if stated else None
    element = scope.node.css_first(_DECLARED_CURRENCY)
    return None if element is None else currency_named(element.attributes.get("content"))


def _stated(data: Value, is_wanted: Callable[[str], object], above: str = "") -> str | None:
    """Return the first text near the top of a JSON item whose path is wanted, such as `a.b`."""
    data = first_of(data)
    if not isinstance(data, dict) or above.count(".") > 2:
        return None
    for key, value in data.items():
        if isinstance(value, str) and is_wanted(above + key):
            return value
    deeper = (_stated(value, is_wanted, f"{above}{key}.") for key, value in data.items())
    return next(filter(None, deeper), None)
