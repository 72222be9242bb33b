"""Repairs `batch_fields`, whose values are read from rows by their labels."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, replace
from itertools import islice, product

from bylgja.authoring.analysis.elements import is_in_teaser, says_former, words
from bylgja.authoring.analysis.locators import Locator, compiled, locators
from bylgja.authoring.analysis.values import count_distinct, texts
from bylgja.authoring.repair.outcomes import (
    SHARE,
    SHARE_IF_SUSPECT,
    Proposal,
    Unresolved,
    proposal_for,
)
from bylgja.authoring.repair.sampling import Case
from bylgja.config.jsonedit import Edit
from bylgja.config.keypath import KeyPath, spell
from bylgja.config.source import BatchFields, Field
from bylgja.extract.document import Scope
from bylgja.extract.fields.field import RowReader, folded_label
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import own_text
from bylgja.model.records import Value, Values, is_filled

_NO_ROWS = "its labels and stored values are no longer side by side in rows. Set it by hand"
_NO_ROW = (
    "no row has its label, and none clearly has its values. If the site has dropped it, "
    "remove it or crawl with --accept"
)


@dataclass(frozen=True, slots=True)
class _Rows:
    selector: str
    key_selector: str
    value_selector: str

    @classmethod
    def of(cls, batch: BatchFields) -> "_Rows":
        return cls(batch.selector, batch.key_selector, batch.value_selector)

    def read(self, scope: Scope) -> dict[str, Value]:
        rows = compiled(self.selector).all(scope)
        return RowReader(self.key_selector, self.value_selector).read(scope, rows)

    def by_label(self, scope: Scope) -> dict[str, Value]:
        return {folded_label(label): value for label, value in reversed(self.read(scope).items())}


# A scope, and the values that it should give by label.
_Table = tuple[Scope, Mapping[str, Value]]


def repair_batch(batch: BatchFields, cases: Sequence[Case]) -> Iterator[Proposal | Unresolved]:
    """Repair the top-level `batch_fields`: its three selectors, and any reworded labels."""
    old = _Rows.of(batch)
    labels = {name: folded_label(label) for label, name in reversed([*batch.mapping.items()])}
    tables = [
        (c.sample.scope, {labels[n]: c.wanted[n] for n in labels if is_filled(c.wanted.get(n))})
        for c in cases
    ]
    lost = _lost_names(old, batch, cases)
    if rows := _for_two_designs(old, tables):
        unread = [case for case in cases if not _filled_names(old, batch, case.sample.scope)]
        lost = _lost_names(old, batch, unread)
    if not lost:
        return
    rows = rows or _best_rows(old, tables)
    if rows is None:
        yield Unresolved("batch_fields", _NO_ROWS)
        return
    still_lost = _lost_names(rows, batch, cases)
    if rows != old:
        changed = {key: css for key, css in asdict(rows).items() if css != getattr(old, key)}
        before = {key: getattr(old, key) for key in changed}
        names = tuple(name for name in lost if name not in still_lost)
        yield Proposal("batch_fields", before, changed, (Edit(("batch_fields",), changed),), names)
    for name in still_lost:
        yield _relabelled(rows, batch, name, cases)


def repair_table(rule: Field, path: KeyPath, cases: Sequence[Case]) -> Proposal | Unresolved | None:
    """Repair a field whose `retrieve` is `batch_fields`."""
    stored = [(case.sample.scope, case.wanted.get(rule.name)) for case in cases]
    tables: list[_Table] = [
        (scope, {folded_label(label): value for label, value in wanted.items() if is_filled(value)})
        for scope, wanted in stored
        if isinstance(wanted, dict)
    ]
    if rule.xpath or rule.stage or rule.type:
        return Unresolved(spell(path), _NO_ROWS)
    old = _Rows(rule.selectors[0], rule.key_selector or "", rule.value_selector or "")
    rows = _for_two_designs(old, tables, True) or _best_rows(old, tables, wants_no_more=True)
    if rows is None or rows == old:
        return Unresolved(spell(path), _NO_ROWS)
    row_css, key_css, value_css = astuple(rows)
    new = replace(rule, selectors=(row_css,), key_selector=key_css, value_selector=value_css)
    return proposal_for(rule, new, path)


def has_stored_rows(batch: BatchFields, case: Case) -> bool:
    """Return whether the rows still give a value for each of the fields that has a stored one."""
    stored = {name for name in batch.mapping.values() if is_filled(case.wanted.get(name))}
    return stored <= _filled_names(_Rows.of(batch), batch, case.sample.scope)


def _filled_names(rows: _Rows, batch: BatchFields, scope: Scope) -> set[str]:
    """Return the names of the fields for which the rows have a value."""
    found, pairs = rows.by_label(scope), batch.mapping.items()
    return {name for label, name in pairs if found.get(folded_label(label)) is not None}


def _lost_names(rows: _Rows, batch: BatchFields, cases: Sequence[Case]) -> list[str]:
    had: Counter[str] = Counter()
    has: Counter[str] = Counter()
    for case in cases:
        names = [n for n in dict.fromkeys(batch.mapping.values()) if is_filled(case.wanted.get(n))]
        had.update(names)
        has.update(_filled_names(rows, batch, case.sample.scope).intersection(names))
    return [name for name in had if 2 * has[name] < had[name]]


def _for_two_designs(
    old: _Rows, tables: Sequence[_Table], wants_no_more: bool = False
) -> _Rows | None:
    """Return selectors for the old rows and for new ones, if only some pages have lost theirs."""
    lost: list[_Table] = []
    kept: list[_Table] = []
    for scope, wanted in (table for table in tables if table[1]):
        (kept if old.by_label(scope).keys() & wanted.keys() else lost).append((scope, wanted))
    if not (kept and len(lost) > 1 and (new := _best_rows(old, lost, wants_no_more))):
        return None
    pairs = zip(astuple(old), astuple(new), strict=True)
    both = _Rows(*(", ".join(dict.fromkeys(pair)) for pair in pairs))
    is_right = all(both.read(scope) == old.read(scope) for scope, _ in kept)
    return both if is_right and all(both.read(s) == new.read(s) for s, _ in lost) else None


def _best_rows(old: _Rows, tables: Sequence[_Table], wants_no_more: bool = False) -> _Rows | None:
    """Return the best row selectors. The labels identify a row, so some values may differ."""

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
    """Return selectors that find the element in its row, alone or with its kind as in a `dl`."""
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
    """Yield (row, label, value) for each row that shows a label with its stored value."""
    shown = texts(scope)
    for label, text in shown.items():
        row = label.getparent()
        if folded_label(text) not in wanted or row is None or shown.get(row, text) == text:
            continue
        if is_in_teaser(label, scope):
            continue
        stored = wanted[folded_label(text)]
        after = next(label.itersiblings("*"), None)
        if after is not None and shown.get(after) == stored:
            yield row, label, after
        elif own_text(row) == stored:
            yield row, label, row


def _relabelled(
    rows: _Rows, batch: BatchFields, name: str, cases: Sequence[Case]
) -> Proposal | Unresolved:
    old = next(label for label, mapped in batch.mapping.items() if mapped == name)
    taken = set(map(folded_label, batch.mapping))
    known = [case for case in cases if is_filled(case.wanted.get(name))]
    hits = Counter(
        label
        for case in known
        for label, value in rows.read(case.sample.scope).items()
        if value == case.wanted[name]
        and folded_label(label) not in taken
        and not says_former(words(label))
    )
    likely = [label for label, count in hits.items() if 2 * count >= len(known)]
    is_varied = count_distinct(case.wanted[name] for case in known) > 2
    where = spell(("batch_fields", "mapping", old))
    if len(likely) != 1 or not is_varied or hits[likely[0]] < SHARE_IF_SUSPECT * len(known):
        return Unresolved(where, _NO_ROW)
    new = likely[0].rstrip(":： ")
    edit = Edit(("batch_fields", "mapping"), {old: None, new: name})
    return Proposal(where, {old: name}, {new: name}, (edit,), (name,))
