"""A config's `fields` as typed values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from bylgja.model.records import Value

Retrieve = Literal[
    "plaintext",
    "attr",
    "html",
    "regexp",
    "regexpall",
    "batch_fields",
    "jsonld",
    "json",
    "stage",
    "product",
]
FieldType = Literal["text", "integer", "number", "boolean", "date", "datetime", "url"]


@dataclass(frozen=True, slots=True)
class Within:
    """One step of `within`: where a piece is, and the format in which it is read."""

    format: Literal["json", "html", "table", "lines", "csv"]  # the config's `as`
    selectors: tuple[str, ...] = ()
    xpath: str | None = None
    path: str | None = None
    attr: str | None = None
    pattern: str | None = None

    @property
    def place(self) -> str:
        """Where the step looks, in words that follow the name of its format."""
        place = ", ".join(self.selectors) or self.xpath or self.path
        words = f"at {place!r}" if place else "in the text"
        words += f", in the attribute {self.attr!r}" if self.attr else ""
        return words + (f", with the pattern {self.pattern!r}" if self.pattern else "")


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    selectors: tuple[str, ...] = ()  # CSS; the later ones are fallbacks
    xpath: str | None = None
    path: str | None = None
    retrieve: Retrieve = "plaintext"
    attr: str | None = None
    pattern: str | None = None
    key_selector: str | None = None
    value_selector: str | None = None
    expression: str | None = None  # used by `retrieve: stage`
    stage: str | None = None  # transforms the field's `value`; includes the `return`
    deps: tuple[str, ...] = ()
    multiple: bool = False
    type: FieldType | None = None
    decimal_separator: str | None = None
    date_format: str | None = None
    date_order: str | None = None
    language: str | None = None
    default: Value = field(default=None, hash=False)
    required: bool = False
    optional: bool = False
    volatile: bool = False
    min: float | None = None
    max: float | None = None
    matches: str | None = None
    one_of: tuple[Value, ...] = ()
    fields: tuple["Field", ...] = ()  # they make its value an object
    within: tuple[Within, ...] = ()
    exclude: tuple[str, ...] = ()  # CSS
    date_prefer: Literal["past", "future"] | None = None
    page: str | None = None  # the further page that it is read from
    download: bool = False

    @property
    def has_download(self) -> bool:
        return self.download or any(each.has_download for each in self.fields)

    @property
    def has_rules(self) -> bool:
        """Whether it limits the values that may be stored."""
        return bool(self.matches or self.one_of) or (self.min, self.max) != (None, None)

    @property
    def is_temporary(self) -> bool:
        return self.name.startswith("_")

    def parts(self) -> Iterator[tuple[tuple[str, ...], "Field"]]:
        """Yield the fields inside it at any depth, each with the names that lead to it."""
        for inner in self.fields:
            yield (inner.name,), inner
            yield from (((inner.name, *route), each) for route, each in inner.parts())


@dataclass(frozen=True, slots=True)
class BatchFields:
    """The top-level `batch_fields`: rows of a table, each mapped to a field by its label."""

    selector: str
    key_selector: str
    value_selector: str
    mapping: Mapping[str, str]
