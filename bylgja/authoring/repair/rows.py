"""Mends `batch_fields`: rows that each hold a label and a value."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product

from bylgja.authoring.findings import Case, Doubt, Mend
from bylgja.authoring.jsontext import Edit
from bylgja.authoring.locators import Locator, compiled, locators
from bylgja.authoring.matches import texts
from bylgja.authoring.names import words
from bylgja.authoring.repair.fields import mend_of
from bylgja.authoring.repair.judge import SHARE, SHARE_IF_SUSPECT
from bylgja.authoring.survey import folded, is_about_another, says_former
from bylgja.config.keypath import KeyPath, spell
from bylgja.config.source import BatchFields, Field
from bylgja.extract.document import Scope
from bylgja.extract.fields.field import RowReader
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import own_text
from bylgja.model.records import Value, Values, is_filled

_KEYS = ("selector", "key_selector", "value_selector")
_NO_ROWS = "its labels and stored values no longer stand side by side in rows. Set it by hand"
_NO_ROW = (
    "no row has its label or, beyond doubt, its stored values. If the site has dropped it, "
    "remove it or crawl with --accept"
)


@dataclass(frozen=True, slots=True)
class _Rows:
    selector: str
    key_selector: str
    value_selector: str

    def read(self, scope: Scope) -> dict[str, Value]:
        rows = compiled(self.selector).all(scope)
        return RowReader(self.key_selector, self.value_selector).read(scope, rows)

    def by_label(self, scope: Scope) -> dict[str, Value]:
        return {folded(label): value for label, value in reversed(self.read(scope).items())}


# A scope, and the values that it should give by label.
_Table = tuple[Scope, Mapping[str, Value]]


def mend_batch(batch: BatchFields, cases: Sequence[Case]) -> Iterator[Mend | Doubt]:
    """The top-level `batch_fields`: its three selectors, and labels that were reworded."""
    old = _Rows(batch.selector, batch.key_selector, batch.value_selector)
    labels = {name: folded(label) for label, name in [*batch.mapping.items()][::-1]}
    tables = [
        (c.sample.scope, {labels[n]: c.wanted[n] for n in labels if is_filled(c.wanted.get(n))})
        for c in cases
    ]
    if not (lost := _lost_names(old, batch, cases)):
        return
    rows = _best_rows(old, tables)
    if rows is None:
        yield Doubt("batch_fields", _NO_ROWS)
        return
    still_lost = _lost_names(rows, batch, cases)
    if rows != old:
        changed = {
            key: getattr(rows, key) for key in _KEYS if getattr(rows, key) != getattr(old, key)
        }
        before = {key: getattr(old, key) for key in changed}
        names = tuple(name for name in lost if name not in still_lost)
        yield Mend("batch_fields", before, changed, (Edit(("batch_fields",), changed),), names)
    for name in still_lost:
        yield _relabelled(rows, batch, name, cases)


def mend_table(rule: Field, path: KeyPath, cases: Sequence[Case]) -> Mend | Doubt | None:
    """A field whose `retrieve` is `batch_fields`."""
    stored = [(case.sample.scope, case.wanted.get(rule.name)) for case in cases]
    tables: list[_Table] = [
        (scope, {folded(label): value for label, value in wanted.items() if is_filled(value)})
        for scope, wanted in stored
        if isinstance(wanted, dict)
    ]
    if rule.xpath or rule.stage or rule.type:
        return Doubt(spell(path), _NO_ROWS)
    old = _Rows(rule.selectors[0], rule.key_selector or "", rule.value_selector or "")
    rows = _best_rows(old, tables, wants_no_more=True)
    if rows is None or rows == old:
        return Doubt(spell(path), _NO_ROWS)
    new = replace(
        rule,
        selectors=(rows.selector,),
        key_selector=rows.key_selector,
        value_selector=rows.value_selector,
    )
    return mend_of(rule, new, path)


def batch_values(batch: BatchFields, scope: Scope) -> Values:
    return _mapped(_Rows(batch.selector, batch.key_selector, batch.value_selector), batch, scope)


def _mapped(rows: _Rows, batch: BatchFields, scope: Scope) -> Values:
    found = rows.by_label(scope)
    pairs = [(name, found.get(folded(label))) for label, name in [*batch.mapping.items()][::-1]]
    return {name: value for name, value in pairs if value is not None}


def _lost_names(rows: _Rows, batch: BatchFields, cases: Sequence[Case]) -> list[str]:
    had: Counter[str] = Counter()
    has: Counter[str] = Counter()
    for case in cases:
        names = [n for n in dict.fromkeys(batch.mapping.values()) if is_filled(case.wanted.get(n))]
        had.update(names)
        has.update(_mapped(rows, batch, case.sample.scope).keys() & names)
    return [name for name in had if 2 * has[name] < had[name]]


def _best_rows(old: _Rows, tables: Sequence[_Table], wants_no_more: bool = False) -> _Rows | None:
    """The labels vouch for a row, so its values only need to mostly agree."""

    def score(rows: _Rows) -> tuple[int, int, int]:
        hits = present = extra = 0
        for scope, wanted in tables:
            found = rows.by_label(scope)
            hits += sum(found.get(label) == value for label, value in wanted.items())
            present += sum(found.get(label) is not None for label in wanted)
            extra += len(found.keys() - wanted.keys()) * wants_no_more
        return hits, present, -extra

    costs = {old: 0.0}
    for scope, wanted in tables[:3]:
        for cost, rows in sorted(_options(old, scope, wanted), key=lambda pair: pair[0])[:60]:
            costs.setdefault(rows, cost)
    scores = {rows: score(rows) for rows in sorted(costs, key=costs.__getitem__)}
    best = max(scores, key=lambda rows: (scores[rows][0], scores[rows][2]))
    hits, present, _ = scores[best]
    return best if hits and hits >= SHARE * present else None


def _options(old: _Rows, scope: Scope, wanted: Values) -> Iterator[tuple[float, _Rows]]:
    for row, label, value in islice(_pairs(scope, wanted), 3):
        box = scope.box(row)
        keys = _inside(label, box, old.key_selector)
        own = [Locator(2, ":scope::text")]
        values = own if value is row else _inside(value, box, old.value_selector)
        kept = [Locator(0, old.selector)] if row in compiled(old.selector).elements(scope) else []
        outer = [*kept, *(each for each in locators(row, scope) if not each.is_positional)][:8]
        for parts in product(outer, keys, values):
            yield sum(each.cost for each in parts), _Rows(*(each.css for each in parts))


def _inside(element: Element, box: Scope, old: str) -> list[Locator]:
    """Selectors that find it in its row, alone or with the others of its tag as in a `dl`."""
    tag = str(element.tag)
    ends = [Locator(4, f":scope > {tag}:{end}-child") for end in ("first", "last")]
    options = sorted([Locator(0, old), *locators(element, box), *ends])
    is_shared = tag in ("dt", "dd", "th", "td")

    def fits(css: str) -> bool:
        found = compiled(css).elements(box)
        is_column = is_shared or css.startswith(".")
        return found == [element] or (is_column and element in found and box.element not in found)

    return list(islice((each for each in options if fits(each.css)), 3))


def _pairs(scope: Scope, wanted: Values) -> Iterator[tuple[Element, Element, Element]]:
    """Each row that shows a label with its stored value: the row, the label and the value."""
    shown = texts(scope)
    for label, text in shown.items():
        row = label.getparent()
        if folded(text) not in wanted or row is None or shown.get(row, text) == text:
            continue
        if is_about_another(label, scope):
            continue
        stored = wanted[folded(text)]
        after = next(label.itersiblings("*"), None)
        if after is not None and shown.get(after) == stored:
            yield row, label, after
        elif own_text(row) == stored:
            yield row, label, row


def _relabelled(rows: _Rows, batch: BatchFields, name: str, cases: Sequence[Case]) -> Mend | Doubt:
    old = next(label for label, mapped in batch.mapping.items() if mapped == name)
    taken = set(map(folded, batch.mapping))
    known = [case for case in cases if is_filled(case.wanted.get(name))]
    hits = Counter(
        label
        for case in known
        for label, value in rows.read(case.sample.scope).items()
        if value == case.wanted[name]
        and folded(label) not in taken
        and not says_former(words(label))
    )
    likely = [label for label, count in hits.items() if 2 * count >= len(known)]
    is_varied = len({repr(case.wanted[name]) for case in known}) > 2
    where = spell(("batch_fields", "mapping", old))
    if len(likely) != 1 or not is_varied or hits[likely[0]] < SHARE_IF_SUSPECT * len(known):
        return Doubt(where, _NO_ROW)
    new = likely[0].rstrip(":： ")
    edit = Edit(("batch_fields", "mapping"), {old: None, new: name})
    return Mend(where, {old: name}, {new: name}, (edit,), (name,))
