"""The values that a product's page gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from bylgja.extract.errors import RuleError
from bylgja.model.errors import did_you_mean
from bylgja.model.records import Value

PRODUCT_PATHS = (
    *("name", "price", "regular_price", "currency", "availability"),
    *("sku", "gtin", "brand", "image", "description"),
)
LEAST_CONFIDENCE = 0.5
SHOWN = "the visible page"  # the commonest origin


class Found(NamedTuple):
    value: Value
    origin: str  # in words that follow "from", such as "JSON-LD and the visible page"


@dataclass(frozen=True, slots=True)
class Product:
    """`confidence`, from 0 to 1, is how sure it is that the page is one product's own.

    Below `LEAST_CONFIDENCE`, `found` is empty. It has only the paths that have a value.
    """

    confidence: float = 0
    found: Mapping[str, Found] = field(default_factory=dict)

    def value(self, path: str) -> Value:
        return self.found[path].value if path in self.found else None


def check_product_path(path: str) -> None:
    """Raises RuleError."""
    if path not in PRODUCT_PATHS:
        hint = did_you_mean(path, PRODUCT_PATHS) or f" Write one of: {', '.join(PRODUCT_PATHS)}."
        raise RuleError(f'"retrieve": "product" has no value named {path!r}.{hint}')
