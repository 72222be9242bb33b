"""Repairs the fields that have `fields` or `within`.

Each has an outer part that finds boxes or a piece, and an inner part that is read there. The inner
part is repaired as any field is, with those boxes in place of pages.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from bylgja.authoring.analysis.elements import children, is_boilerplate, is_in_teaser
from bylgja.authoring.analysis.jsonpaths import json_paths
from bylgja.authoring.analysis.locators import locators
from bylgja.authoring.analysis.values import Sample, could_give, is_same, read, texts
from bylgja.authoring.repair.fields import Mended, check_field, mend_plain
from bylgja.authoring.repair.outcomes import SHARE
from bylgja.authoring.repair.sampling import Case
from bylgja.config.source import Field, Within
from bylgja.extract.document import Scope
from bylgja.extract.errors import ConversionError, ParseError
from bylgja.extract.fields.nested import BoxFinder
from bylgja.extract.html.tree import Element
from bylgja.extract.jsondata import as_text, leaves_of
from bylgja.extract.listing.boxes import Box
from bylgja.extract.within import Pieces
from bylgja.model.records import Value, Values, is_filled

_MOST_OBJECTS = 20  # of one page
_MOST_INNER_CASES = 36
_MOST_PLACES = 60
_LOCATORS_PER_PLACE = 5
_NO_BOXES = "no selector or path finds a box for each of its stored objects. Set it by hand"


def mend(
    rule: Field, cases: Sequence[Case], past: Sequence[Case], is_held: bool = False
) -> Mended | str | None:
    """Return the repaired field, the reason why it cannot be repaired, or None if it works.

    `is_held` says that the guard has found wrong values in it.
    """
    if not (rule.within or rule.fields):
        return mend_plain(rule, cases, past, is_held)
    cases = [case for case in cases if rule.name in case.wanted]
    check = check_field(rule, cases)
    if len(check.same) == check.total:
        return None
    if rule.within:
        return _mend_within(rule, cases, past, is_held)
    return _mend_objects(rule, cases, past)


def relocated(
    steps: Sequence[Within], scope: Scope, wanted: Sequence[str]
) -> Iterator[tuple[Within, ...]]:
    """Yield the steps with the first one led to each part of the page that has a wanted text."""
    first, *rest = steps

    def has_text(text: str) -> bool:
        return any(each in text for each in wanted)

    if scope.element is None:
        paths = (p for p, v in json_paths(scope.data) if isinstance(v, str) and has_text(v))
        found = (replace(first, path=path) for path in paths)
    else:
        elements = [
            element
            for element, text in texts(scope).items()
            if has_text(element.get(first.attr, "") if first.attr else text)
            and element.tag not in ("html", "head", "body")
            and (first.format != "table" or element.tag == "table")
        ]
        found = (replace(first, selectors=(css,), xpath=None) for css in _css(elements, scope))
    return ((step, *rest) for step in islice(found, _MOST_PLACES))


def _css(elements: Sequence[Element], scope: Scope) -> list[str]:
    """Return the steadiest selectors of the innermost elements, outside menus and teasers."""
    own = [
        e
        for e in elements
        if e.tag == "script" or not (is_boilerplate(e) or is_in_teaser(e, scope))
    ]
    depth = {element: len(list(element.iterancestors())) for element in own}
    inner = sorted(own, key=lambda element: -depth[element])[: _MOST_PLACES // _LOCATORS_PER_PLACE]
    options = (each for e in inner for each in locators(e, scope)[:_LOCATORS_PER_PLACE])
    return list(dict.fromkeys(each.css for each in sorted(options)))


def content_of(scope: Scope) -> str:
    if scope.element is None:
        return as_text(scope.data)
    attributes = (value for element in texts(scope) for value in element.values())
    return " ".join((texts(scope)[scope.element], *attributes))


# Pieces


def _mend_within(
    rule: Field, cases: Sequence[Case], past: Sequence[Case], is_held: bool
) -> Mended | str | None:
    found = _mend_in_pieces(rule, cases, past, is_held)
    if not isinstance(found, str):
        return found
    seed = next(case for case in cases if is_filled(case.wanted[rule.name]))
    shown = [as_text(leaf) for leaf in leaves_of(seed.wanted[rule.name])]
    moved = [
        replace(rule, within=each) for each in relocated(rule.within, seed.sample.scope, shown)
    ]
    for option in moved:
        check = check_field(option, cases)
        if len(check.same) >= SHARE * check.total and not check.lost:
            return Mended(option)
    for option in islice((each for each in moved if _piece_of(each, seed)), 3):
        if isinstance(inner := _mend_in_pieces(option, cases, (), is_held), Mended):
            return inner
    if not rule.fields:  # The value may now stand in the page itself.
        bare = replace(rule, within=(), path=None, selectors=(":not(*)",), xpath=None)
        if isinstance(plain := mend_plain(bare, cases, ()), Mended):
            return plain
    return found


def _mend_in_pieces(
    rule: Field, cases: Sequence[Case], past: Sequence[Case], is_held: bool
) -> Mended | str | None:
    def in_pieces(some: Sequence[Case]) -> list[Case]:
        pairs = ((case, _piece_of(rule, case)) for case in some)
        return [replace(c, sample=Sample(Box(p), c.sample.known)) for c, p in pairs if p]

    inner = in_pieces(cases)
    if 2 * len(inner) <= len(cases):
        step = rule.within[0]
        return f"its `within` finds no {step.format} {step.place}. Set it by hand"
    found = mend(replace(rule, within=()), inner, in_pieces(past), is_held)
    if isinstance(found, Mended):
        return replace(found, field=replace(found.field, within=rule.within))
    return found


def _piece_of(rule: Field, case: Case) -> Scope | None:
    """Return the piece that shows most of the stored value."""
    leaves = [as_text(leaf) for leaf in leaves_of(case.wanted.get(rule.name))]
    try:
        pieces = list(islice(Pieces(rule.within, rule.exclude).find(case.sample.scope, False), 20))
    except ParseError:
        return None
    return max(pieces, key=lambda p: sum(each in content_of(p) for each in leaves), default=None)


# Objects


def _mend_objects(rule: Field, cases: Sequence[Case], past: Sequence[Case]) -> Mended | str | None:
    filled = [case for case in cases if is_filled(case.wanted[rule.name])]
    count = sum(len(_objects(rule, case)) for case in filled)
    new = rule
    if len(_paired(rule, filled)) < SHARE * count or _misses_a_part(rule, filled):
        new = max([rule, *_outer_options(rule, filled[0])], key=lambda each: _fit(each, filled))
    pairs = _paired(new, filled)
    if len(pairs) < SHARE * count:
        return _NO_BOXES
    inner, earlier = [case for _, case in pairs][:_MOST_INNER_CASES], _paired(rule, past)
    fields, caveat = [], None
    for part in rule.fields:
        is_read = part.retrieve != "stage" and not part.is_temporary
        found = mend(part, inner, [case for _, case in earlier]) if is_read else None
        if isinstance(found, str) and not part.optional:
            return f"for its field {part.name}, {found}"
        fields.append(found.field if isinstance(found, Mended) else part)
        caveat = caveat or (found.caveat if isinstance(found, Mended) else None)
    new = replace(new, fields=tuple(fields))
    if lost := _misses_a_part(new, filled):
        return f"its field {lost} cannot be brought back. Set it by hand"
    return None if new == rule else Mended(new, caveat)


def _objects(rule: Field, case: Case) -> list[Values]:
    return _as_objects(case.wanted.get(rule.name))[:_MOST_OBJECTS]


def _as_objects(value: Value) -> list[Values]:
    return [
        each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)
    ]


def _misses_a_part(rule: Field, cases: Sequence[Case]) -> str | None:
    """Return the name of an inner field that has lost most of its values, if there is one."""
    stored = [each for case in cases for each in _as_objects(case.wanted[rule.name])]
    now = [each for case in cases for each in _as_objects(read(rule, case.sample))]
    for name in (part.name for part in rule.fields if not part.optional):
        had, has = (sum(is_filled(each.get(name)) for each in some) for some in (stored, now))
        if 2 * has < had:
            return name
    return None


def _boxes(rule: Field, scope: Scope) -> list[Scope]:
    boxes: list[Scope] = []
    try:
        BoxFinder(rule).objects(scope, boxes.append)
    except ConversionError:
        return []
    return boxes if rule.multiple else boxes[:1]


def _shown(rule: Field, values: Values, text: str) -> int:
    """Count an object's values that a box seems to show."""
    return sum(
        could_give(text[:100] if part.type == "boolean" else text, [as_text(leaf)], _loose(part))
        for part in rule.fields
        for leaf in leaves_of(values.get(part.name))
    )


def _loose(part: Field) -> Field:
    """A box is searched as a field with a pattern would search it, whatever its length."""
    return Field(
        part.name, type=None if part.type in ("url", "boolean") else part.type, pattern="."
    )


def _paired(rule: Field, cases: Sequence[Case]) -> list[tuple[int, Case]]:
    """Make a case of each stored object and the box that shows most of it, with that count."""
    pairs = []
    for case in cases:
        boxes = _boxes(rule, case.sample.scope)[: 2 * _MOST_OBJECTS]
        contents, objects = list(map(content_of, boxes)), _objects(rule, case)
        options = sorted(
            (-_shown(rule, values, text), abs(i - j), i, j)
            for i, values in enumerate(objects)
            for j, text in enumerate(contents)
        )
        free_objects, free_boxes = set(range(len(objects))), set(range(len(boxes)))
        for score, _, i, j in options:
            if score and i in free_objects and j in free_boxes:
                free_objects.remove(i)
                free_boxes.remove(j)
                sample = Sample(Box(boxes[j]), {**case.sample.known, **objects[i]})
                pairs.append((-score, Case(case.record, sample, objects[i])))
    return pairs


def _fit(rule: Field, cases: Sequence[Case]) -> tuple[int, int, int, int]:
    """Prefer boxes that show the most, then the fewest spare ones, then the least to change."""
    pairs = _paired(rule, cases)
    boxes = [box for case in cases for box in _boxes(rule, case.sample.scope)]
    kept = sum(
        is_same(read(part, case.sample), case.wanted.get(part.name))
        for _, case in pairs[:4]
        for part in rule.fields
    )
    size = sum(len(content_of(box)) for box in boxes)
    return sum(score for score, _ in pairs), -len(boxes), kept, -size


def _outer_options(rule: Field, seed: Case) -> Iterator[Field]:
    scope, first = seed.sample.scope, next(iter(_objects(rule, seed)), {})
    if scope.element is None:
        paths = (
            p
            for p, v in json_paths(scope.data)
            if _as_objects(v) and _shown(rule, first, as_text(v))
        )
        yield from (replace(rule, path=path) for path in islice(paths, _MOST_PLACES))
        return
    shown = {e: _shown(rule, first, content_of(scope.box(e))) for e in texts(scope) if children(e)}
    most = max(shown.values(), default=0)
    elements = [e for e, count in shown.items() if 2 * count >= most > 0 and e is not scope.element]
    for css in _css(elements, scope):
        yield replace(
            rule, selectors=(css,), xpath=None, path=None, retrieve="plaintext", attr=None
        )
