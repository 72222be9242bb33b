"""Finds the list of items in JSON, and writes fields for its items or for the rows of a table."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from math import log
from statistics import mean

from bylgja.authoring.analysis.elements import slug, words
from bylgja.authoring.analysis.jsonpaths import key_after
from bylgja.authoring.analysis.values import Sample, count_distinct, count_filled, read
from bylgja.authoring.new.guesses import is_date, normalized, typed_guesses
from bylgja.authoring.new.plans import Examples, field_keys
from bylgja.config.source import Field
from bylgja.extract.document import Document, Scope
from bylgja.extract.jsondata import as_text
from bylgja.extract.listing.boxes import Box
from bylgja.extract.wordset import word_set
from bylgja.model.records import Value, is_filled

SampleRow = dict[str, Value]

_DEEPEST_LIST = 9
_DEEPEST_FIELD = 3
_MOST_NODES = 5000
_MOST_FIELDS = 40
_ROWS_TRIED = 200
_ITEM_KEYS = word_set("item result product hit record entry entrie row post job edge node doc data")
_OTHER_KEYS = word_set(
    "menu nav navigation link facet filter breadcrumb locale language country currency error "
    "footer header column sort option aggregation related included translation route banner"
)
_WRAPPERS = word_set("node attributes fields properties _source data")
_VAGUE = word_set("value amount rendered text current")
_MONEY_WORDS = word_set("price amount cost")
_IDENTIFIERS = ("id", "uuid", "sku", "guid", "key", "code", "isbn", "slug", "ref", "url", "link")
_LINK_NAMES = ("url", "link", "href", "permalink", "html_url")


@dataclass(frozen=True, slots=True)
class RowList:
    path: str
    rows: tuple[SampleRow, ...]
    score: float


def row_lists(data: Value, examples: Examples) -> list[RowList]:
    """Return the lists of objects in the data, the likeliest listing first."""
    wanted = [normalized(values[0]) for values in examples.values()]
    found = []
    for path, value in json_nodes(data):
        rows = _rows_of(value)
        if not rows:
            continue
        leaves = [[v for _, v in _leaves(row) if is_filled(v)] for row in rows[:_ROWS_TRIED]]
        said = words(path)
        score = len(rows) ** 0.7 * log(2 + mean(map(len, leaves))) ** 2
        score *= (2 if said & _ITEM_KEYS else 1) * (0.1 if said & _OTHER_KEYS else 1)
        score *= 2 if words(" ".join(rows[0])) & {"price", "sku", "date", "description"} else 1
        # A list of one object is more often a wrapper, and what it holds is then the listing.
        score *= 0.3 ** path.count("[") * (0.3 if len(rows) == 1 else 1)
        shown = {normalized(as_text(each)) for row in leaves for each in row} if wanted else ()
        score *= 20 ** sum(each in shown for each in wanted)
        found.append(RowList(path or "@", tuple(rows), score))
    return sorted(found, key=lambda each: -each.score)


def json_nodes(data: Value) -> Iterator[tuple[str, Value]]:
    """Yield JMESPaths with their values, the shallowest first, without entering long lists."""
    level = [("", data)]
    for _ in range(_DEEPEST_LIST):
        yield from level
        below = (step for path, value in level for step in _children(path, value))
        level = list(islice(below, _MOST_NODES))


def _children(path: str, value: Value) -> Iterator[tuple[str, Value]]:
    if isinstance(value, dict) and not _rows_of(value):
        yield from ((key_after(path, key), each) for key, each in value.items())
    elif isinstance(value, list) and len(value) <= 4:
        yield from ((f"{path}[{index}]", each) for index, each in enumerate(value))


def _rows_of(value: Value) -> list[SampleRow]:
    """Return the objects of a list, or of an object whose keys are their identifiers."""
    is_keyed = isinstance(value, dict) and len(value) > 2
    members = list(value.values()) if isinstance(value, dict) and is_keyed else value
    if not isinstance(members, list):
        return []
    rows = [each for each in members if isinstance(each, dict) and each]
    if is_keyed:
        is_uniform = len(rows) == len(members) and all(e.keys() == rows[0].keys() for e in rows[:3])
        return rows if is_uniform else []
    return rows if 2 * len(rows) > len(members) else []


def _leaves(row: SampleRow, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Value]]:
    for key, value in row.items():
        if not isinstance(value, dict):
            yield (*keys, key), value
        elif len(keys) < _DEEPEST_FIELD:
            yield from _leaves(value, (*keys, key))


def _path(keys: Sequence[str]) -> str:
    return ".".join(key_after("", key) for key in keys)


class RowFields:
    """Writes the fields for some rows. `is_text` says that their cells have no types."""

    def __init__(
        self, rows: Sequence[SampleRow], document: Document, is_text: bool = False
    ) -> None:
        # The rows may have come out of a page, in which a path would look for a script.
        document = replace(document, format="json", html=None, memo={})
        self._rows = rows[:_ROWS_TRIED]
        self._all_rows, self._document, self._is_text = rows, document, is_text
        self.samples = [self._sample(row) for row in self._rows]
        self._columns: dict[tuple[str, ...], list[Value]] = {}
        for row in self._rows:
            for keys, value in _leaves(row):
                if is_filled(value):
                    self._columns.setdefault(keys, []).append(value)

    def _sample(self, row: SampleRow) -> Sample:
        return Sample(Box(Scope(self._document, data=row, is_box=True)))

    def detected(self, is_nested: bool = False) -> dict[str, Value]:
        """Return a field for each key. A list of objects becomes a field with `fields`."""
        fields: dict[str, Value] = {}
        public = (keys for keys in self._columns if not _is_internal(keys))
        kept = set(sorted(public, key=len)[:_MOST_FIELDS])
        for keys, values in self._columns.items():
            name = self._name(keys, fields)
            inner = [row for value in values if isinstance(value, list) for row in _rows_of(value)]
            if keys not in kept or (inner and is_nested):
                continue
            if not inner:
                fields |= field_keys([self._typed(Field(name, path=_path(keys)), values)])
            elif parts := RowFields(inner, self._document).detected(is_nested=True):
                fields[name] = {"path": _path(keys), "multiple": True, "fields": parts}
        return fields

    def _name(self, keys: tuple[str, ...], taken: dict[str, Value]) -> str:
        short = [key for key in keys[:-1] if key not in _WRAPPERS]
        short += [] if short and keys[-1] in _VAGUE else [keys[-1]]
        for option in (short, keys):
            name = slug(" ".join(option))
            name = name if name[:1].isalpha() else f"column_{name or len(taken) + 1}"
            if name not in taken:
                return name
        return f"{name}_{len(taken) + 1}"

    def _typed(self, rule: Field, values: list[Value]) -> Field:
        rule = replace(rule, multiple=any(isinstance(each, list) for each in values))
        if rule.multiple or not all(isinstance(each, str) for each in values):
            return rule
        texts = [str(each) for each in values]
        if all(re.match(r"https?://|/[\w/]", each) and " " not in each for each in texts):
            return replace(rule, type="url")
        is_amount = self._is_text or words(rule.name) & _MONEY_WORDS
        if not (is_amount or all(map(is_date, texts))):
            return rule
        guessed = [[g.rule for g in typed_guesses(rule.name, [t], self._document)] for t in texts]
        for option in (each for each in guessed[0] if each.type != "url"):
            typed = replace(option, path=rule.path)
            is_unanimous = all(option in each for each in guessed)
            if is_unanimous and count_filled(typed, self.samples) == len(texts):
                is_whole = all(re.fullmatch(r"-?\d+", each) for each in texts)
                is_count = is_whole and not words(rule.name) & _MONEY_WORDS
                return replace(typed, type="integer") if is_count else typed
        return rule

    def from_examples(self, examples: Examples) -> tuple[list[Field], list[str]]:
        """Return the fields that give the examples, and the names of those that none gives."""
        options = {name: list(self._options(name, values)) for name, values in examples.items()}

        def support(row: int) -> int:
            return sum(any(row in hits for _, hits in found) for found in options.values())

        item = max(range(len(self.samples)), key=support, default=0)

        def fit(option: tuple[Field, set[int]]) -> tuple[bool, bool]:
            rule, hits = option
            return item in hits, bool(words(rule.name) & words(rule.path or ""))

        fields = [max(found, key=fit)[0] for found in options.values() if found]
        return fields, [name for name, found in options.items() if not found]

    def _options(self, name: str, examples: Sequence[str]) -> Iterator[tuple[Field, set[int]]]:
        kinds = [(g.rule, g.wanted[0]) for g in typed_guesses(name, examples[:1], self._document)]
        parts = {normalized(part) for part in examples[0].split(",")}
        for path, is_list in self._paths():
            for kind, wanted in (*kinds, (Field(name), examples[0])):
                rule = replace(kind, path=path, multiple=is_list)
                hits = set()
                for index, sample in enumerate(self.samples):
                    value = read(rule, sample)
                    held = value if isinstance(value, list) else [value]
                    shown = {normalized(as_text(each)) for each in held if is_filled(each)}
                    is_same = wanted in held if kind.type else normalized(examples[0]) in shown
                    if is_same or (is_list and parts <= shown):
                        hits.add(index)
                # A number is not the first digits of a text such as "12 Main Street".
                if hits and (not kind.type or self._is_whole_value(rule, min(hits))):
                    yield rule, hits
                    break

    def _is_whole_value(self, rule: Field, index: int) -> bool:
        raw = read(replace(rule, type=None, multiple=False), self.samples[index])
        if not isinstance(raw, str) or rule.type not in ("number", "integer"):
            return True
        return any(typed_guesses(rule.name, [raw], self._document))

    def _paths(self) -> Iterator[tuple[str, bool]]:
        for keys, values in self._columns.items():
            inner = [row for value in values if isinstance(value, list) for row in _rows_of(value)]
            if not inner:
                yield _path(keys), any(isinstance(each, list) for each in values)
            for below in dict.fromkeys(k for row in inner for k, _ in _leaves(row)):
                if len(inner) > len(values):
                    yield f"{_path(keys)}[*].{_path(below)}", True
                else:
                    yield f"{_path(keys)}[0].{_path(below)}", False

    def link_path(self) -> str | None:
        """Return the path of the URL of each item's own page."""
        named = (k for k in self._columns if self._name(k, {}) in _LINK_NAMES)
        return next((_path(keys) for keys in named if self._is_unique([_path(keys)])), None)

    def with_key(self, fields: dict[str, Value]) -> tuple[dict[str, Value], list[str]]:
        """Return the fields and the key. An identifier is added if the fields have none."""
        paths = {
            name: str(rule["path"])
            for name, rule in fields.items()
            if isinstance(rule, dict) and not rule.get("multiple")
        }
        spare = {self._name(keys, fields): _path(keys) for keys in reversed(self._columns)}
        for known in (paths, spare):
            for name in sorted(known, key=_identifier_rank):
                is_identifier = _identifier_rank(name) < 2 * len(_IDENTIFIERS)
                if is_identifier and self._is_unique([known[name]]):
                    return {**fields, name: fields.get(name) or {"path": known[name]}}, [name]
        steady = [name for name in paths if self._is_steady(fields[name], paths[name])]
        choices = (steady[:1], steady[:2], steady[:3], steady[:4])
        unique = (
            names for names in choices if names and self._is_unique([paths[n] for n in names])
        )
        return fields, next(unique, [])

    def _is_steady(self, rule: Value, path: str) -> bool:
        """Amounts change, so only texts and dates identify a row."""
        is_typed = isinstance(rule, dict) and rule.get("type") in ("number", "integer", "boolean")
        return not is_typed and isinstance(read(Field("key", path=path), self.samples[0]), str)

    def _is_unique(self, paths: Sequence[str]) -> bool:
        rules = [Field("key", path=path) for path in paths]
        samples = map(self._sample, self._all_rows[: 5 * _ROWS_TRIED])
        values: list[Value] = []
        for sample in samples:
            value = [read(rule, sample) for rule in rules]
            if not all(map(is_filled, value)):
                return False
            values.append(value)
        return count_distinct(values) == len(values)


def _is_internal(keys: tuple[str, ...]) -> bool:
    return any(key.startswith(("_", "@", "$")) and key not in ("_id", "_source") for key in keys)


def _identifier_rank(name: str) -> int:
    last = name.rpartition("_")[2]
    if last not in _IDENTIFIERS or (last != name and last in ("url", "link")):
        return 2 * len(_IDENTIFIERS)
    return _IDENTIFIERS.index(last) + len(_IDENTIFIERS) * (last != name)
