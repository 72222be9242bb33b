"""Judges the values that a run reads, by the evidence on each page and across its pages."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from bylgja.config.source import Source
from bylgja.crawl.guard.baseline import (
    FEWEST_RECORDS,
    FieldBaseline,
    hash_of,
    page_hash,
    provenance_of,
)
from bylgja.crawl.guard.doubts import (
    CHANGED,
    NEW,
    QUORUM,
    Comparison,
    Doubt,
    Kind,
    Weight,
    form_doubts,
    is_label,
    is_placeholder,
    is_placeholder_price,
    is_shareable,
    is_text,
    is_title_like,
    stored_value,
    swap_doubts,
)
from bylgja.crawl.guard.parts import PartComparer
from bylgja.crawl.guard.sharing import SharedValues
from bylgja.extract.fields.provenance.forms import amount_of, is_availability, is_sold_out
from bylgja.extract.fields.provenance.places import STRUCK
from bylgja.extract.fields.provenance.search import Clue, Question
from bylgja.model.health import USUAL_SHARE
from bylgja.model.records import Record, is_filled
from bylgja.store.scratch import ScratchList

Examine = Callable[[Question], Clue | None]

# These faults are seen in the values alone, where a few records may show one by chance.
_KINDS_OF_FORM: tuple[Kind, ...] = ("scale", "swapped", "unit", "currency")
_CLEAN_EXAMINATIONS = 50  # After so many pages with one provenance, its result is taken as read.
_CLEAN_PER_DOUBT = 10  # Evidence on one page in so many is taken for chance.


class Judge:
    """`review` takes each record as it is read, and `verdict` takes all their doubts at the end."""

    def __init__(
        self,
        source: Source,
        fingerprint: str,
        rules: dict[str, set[str]],
        sample: Sequence[Record],
    ) -> None:
        self._names = [name for name in source.field_names if name not in source.volatile_names]
        self._optional = source.optional_names
        self._page_names = [name for name in self._names if name not in source.listing_names]
        self._fingerprint = fingerprint
        self._rules = rules
        self._baselines = {
            name: FieldBaseline.of(name, sample, rules.get(name, set())) for name in self._names
        }
        self._parts = PartComparer(source, sample)
        self._nested = {route[0] for route in source.fields_by_route if len(route) > 1}
        self._has_baseline = len(sample) >= FEWEST_RECORDS
        self._known_pages = 0
        self._stored_pages = {page_hash(each.values, self._page_names) for each in sample}
        self._sample_size = len(sample)
        is_varied = len(self._stored_pages) >= 0.9 * len(sample)
        self._are_pages_distinct = is_varied and len(self._page_names) > 1
        self._pages: Counter[Hashable] = Counter()
        self._shared = SharedValues()
        self._confirmed: Counter[Hashable] = Counter()  # new places that gave the stored value
        self._examined: defaultdict[Hashable, list[Clue | None]] = defaultdict(list)
        self._suspected: set[tuple[str, Hashable]] = set()  # by field and pattern
        self._suspected_fields: set[str] = set()

    # One record

    def review(self, old: Record | None, new: Record, examine: Examine) -> list[Doubt]:
        if old is None:
            doubts = list(self._review_new(new, examine)) if self._has_baseline else []
        else:
            self._known_pages += 1
            doubts = list(self._review_known(old, new, examine))
        for doubt in doubts:
            if doubt.weight >= Weight.LIKELY:
                self._suspected.update((doubt.field, p) for p in doubt.patterns if p != CHANGED)
                if (doubt.kind, doubt.weight) == ("swapped", Weight.CERTAIN):
                    self._suspected.add((doubt.field, CHANGED))
                self._suspected_fields.add(doubt.field)
                if doubt.kind in _KINDS_OF_FORM:
                    self._suspected.add((doubt.field, NEW))
        return doubts

    def _review_known(self, old: Record, new: Record, examine: Examine) -> Iterator[Doubt]:
        page = page_hash(new.values, self._page_names) if new.has_page else 0
        self._pages["page", page] += 1
        if old.values == new.values and old.provenance == new.provenance:
            return
        fields = [
            self._compare(name, old, new)
            for name in old.filled.intersection(self._names)
            if self._is_read_alike(name, old, new)
        ]
        fields.sort(key=lambda each: self._names.index(each.field))
        changed = [each for each in fields if each.has_changed and is_filled(each.read)]
        self._shared.count_changes(changed)
        yield from swap_doubts(changed, fields)
        for each in fields:
            if each.has_changed or each.before != each.now:
                yield from self._review_field(each, new, examine)
        if old.fingerprint == self._fingerprint:
            for changed_parts, doubts in self._parts.review(old, new):
                self._shared.count_changes(changed_parts)
                yield from doubts
                yield from (self._shared.add(each) for each in changed_parts if each.is_money)
        texts = [
            each
            for each in changed
            if each.field in self._page_names and is_text(each.stored) and not each.is_counter
        ]
        if page and texts and self._are_pages_distinct:
            borrowed = [
                e for e in texts if is_title_like(e) and hash_of(e.read) in e.baseline.values
            ]
            is_stored = page in self._stored_pages or len(borrowed) > 1
            is_copy = self._pages["page", page] > 1 or (is_stored and old.key == new.key)
            weight = Weight.CERTAIN if is_copy else Weight.WATCHED
            first = texts[0]
            yield Doubt(
                first.field, "same_page", weight, first.stored, first.read, (("page", page),)
            )

    def _review_field(self, each: Comparison, new: Record, examine: Examine) -> Iterator[Doubt]:
        if not is_filled(each.read) and each.field in self._optional:
            return
        clue = self._examine(each, new, examine)
        is_sale = clue is not None and clue.kind == "sale"
        yield from (d for d in form_doubts(each) if not (is_sale and d.kind == "scale"))
        yield from self._place_doubts(each, clue, new)
        may_be_shared = is_sale or each.field in self._nested or is_shareable(each)
        if each.has_changed and is_filled(each.read) and not may_be_shared:
            yield self._shared.add(each)
            # Another text, such as "next article", may rightly rotate if it stays in its place.
            now = each.now
            may_rotate = not each.is_name and now and now.path and now.place not in each.oddities
            is_anothers = is_title_like(each) and hash_of(each.read) in each.baseline.values
            if is_anothers and new.has_page and not may_rotate:
                yield each.doubt("other_record", Weight.LIKELY)

    def _review_new(self, new: Record, examine: Examine) -> Iterator[Doubt]:
        """With no stored value to go by, compare each field with what is usual in the source."""
        for name in self._names if new.crawled_at else new.filled.intersection(self._names):
            baseline, read = self._baselines[name], stored_value(new.values, new.filled, name)
            now = provenance_of(new, name)
            each = Comparison(name, None, read, baseline.usual, now, baseline)
            if is_filled(read):
                patterns = (("value", hash_of(read)), NEW)
                weight = Weight.ODD if is_placeholder_price(each) else Weight.WATCHED
                yield Doubt(name, "shared_value", weight, None, read, patterns)
                is_stand_in = is_placeholder(read) and hash_of(read) not in baseline.values
                if is_stand_in or (is_label(read) and not baseline.has_shape_of(read)):
                    yield each.doubt("wrong_element", Weight.CERTAIN)
            elif baseline.size < USUAL_SHARE * self._sample_size or name in self._optional:
                continue
            is_elsewhere = now and baseline.usual and now.place not in baseline.places
            clue = self._examine(each, new, examine) if is_elsewhere else None
            yield from self._place_doubts(each, clue, new)
        if new.has_page and self._page_names:
            page, name = page_hash(new.values, self._page_names), self._page_names[0]
            self._pages["page", page] += 1
            read = new.values.get(name)
            yield Doubt(name, "same_page", Weight.WATCHED, None, read, (("page", page),))

    def _is_read_alike(self, name: str, old: Record, new: Record) -> bool:
        """Return whether the config reads the field as it did. An edit may change any value."""
        if before := provenance_of(old, name):
            now = provenance_of(new, name)
            return before.rule in ({now.rule} if now else self._rules.get(name, ()))
        return old.fingerprint == self._fingerprint

    def _compare(self, name: str, old: Record, new: Record) -> Comparison:
        return Comparison(
            name,
            old.values.get(name),
            stored_value(new.values, new.filled, name),
            provenance_of(old, name),
            provenance_of(new, name),
            self._baselines[name],
        )

    def _examine(self, each: Comparison, new: Record, examine: Examine) -> Clue | None:
        """Ask the page, unless many pages just like it have already shown nothing wrong."""
        known = each.now or each.before
        rule = known.rule if known else min(self._rules.get(each.field, {""}))
        is_lower = (amount_of(each.read) or 0) < (amount_of(each.stored) or 0)
        earlier = self._examined[each.field, each.before, each.now, each.has_changed, is_lower]
        if len(earlier) >= _CLEAN_EXAMINATIONS and each.field not in self._suspected_fields:
            return Counter(earlier).most_common(1)[0][0]
        others = [value for name, value in new.values.items() if name != each.field]
        clue = examine(Question(each.field, rule, each.stored, each.read, each.before, others))
        if is_filled(each.read) and len(earlier) < _CLEAN_EXAMINATIONS:
            earlier.append(clue)
        return clue

    def _place_doubts(self, each: Comparison, clue: Clue | None, new: Record) -> Iterator[Doubt]:
        now = each.now
        place = (each.field, now.place) if now and now.place in each.oddities else None
        if clue is None:
            if (each.has_changed and each.oddities) or not is_filled(each.read):
                wants_control = _is_unexplained(each, new)
                doubt = each.doubt("wrong_element", Weight.ODD)
                yield doubt._replace(new_place=place, wants_control=wants_control)
            elif place:
                self._confirmed[place] += 1
        elif clue.kind == "struck_out":
            # If stored values are struck out in this same place, the config means to read them.
            if not (now and STRUCK in now.marks and now.place in each.baseline.places):
                yield each.doubt("struck_out", Weight.CERTAIN)
        elif clue.kind in ("moved", "wrong_element"):
            weight = Weight.CERTAIN if clue.is_certain else Weight.LIKELY
            yield each.doubt(clue.kind, weight)._replace(new_place=place)

    # Across the run

    def wanting_controls(self, doubts: Iterable[Doubt]) -> set[str]:
        """Return the fields whose doubts a few unchanged pages could prove or clear."""
        wanting = [each for each in doubts if each.weight >= Weight.ODD and each.wants_control]
        certain = Counter(each.field for each in wanting if each.weight == Weight.CERTAIN)
        return {each.field for each in wanting if certain[each.field] < QUORUM}

    def may_be_held(self, doubts: Iterable[Doubt]) -> bool:
        """Return whether the records read so far give a reason to keep this one waiting."""
        return any(
            self._shared.is_suspected(doubt)
            or any((doubt.field, each) in self._suspected for each in doubt.patterns)
            for doubt in doubts
        )

    def forget(self, doubts: Iterable[Doubt]) -> None:
        """Free what was kept about a record that has been stored, if no other shares its value."""
        for doubt in doubts:
            self._shared.forget(doubt)

    def verdict(self, doubts: list[Doubt] | ScratchList[Doubt]) -> Callable[[Doubt], Kind | None]:
        """Return a function that gives the fault that a doubt is held for, or None if it falls."""
        at_place = Counter(doubt.new_place for doubt in doubts if doubt.weight >= Weight.LIKELY)
        clean = Counter(
            d.new_place for d in doubts if d.weight == Weight.ODD and d.stored is not None
        )
        cleared = {each for each in at_place if self._is_right(each, at_place[each], clean[each])}
        standing = ScratchList(doubt for doubt in doubts if doubt.new_place not in cleared)
        likely = Counter((d.field, d.kind) for d in standing if d.weight >= Weight.LIKELY)
        proved = {(d.field, d.kind) for d in standing if d.weight == Weight.CERTAIN}
        proved.update(
            (name, kind)
            for (name, kind), count in likely.items()
            if self._is_enough(count, name, kind)
        )
        proved.update(_seconded(standing))

        def is_proved(doubt: Doubt) -> bool:
            if doubt.kind == "shared_value" and doubt.weight == Weight.WATCHED:
                return self._shared.is_proved(doubt, self._known_pages)
            if doubt.kind == "same_page" and doubt.weight == Weight.WATCHED:
                return doubt.stored is not None and self._pages[doubt.patterns[0]] > 1
            return doubt.weight >= Weight.LIKELY and (doubt.field, doubt.kind) in proved

        faults: dict[tuple[str, Hashable], Kind] = {
            (doubt.field, pattern): doubt.kind
            for doubt in filter(is_proved, standing)
            for pattern in doubt.patterns
            if pattern not in (NEW, CHANGED)
        }
        # If a fault leaves values looking usual and has hit many records, no new one is safe.
        unmarked = Counter(
            (doubt.field, doubt.kind)
            for doubt in filter(is_proved, standing)
            if doubt.kind in _KINDS_OF_FORM and len(doubt.patterns) == 1
        )
        for (name, kind), count in unmarked.items():
            if count > self._known_pages / 5:
                faults[name, NEW] = kind
        # A record whose two values both changed today cannot show the swap that most others show.
        for (name, kind), count in likely.items():
            if kind == "swapped" and (name, kind) in proved and count > self._known_pages / 2:
                faults[name, CHANGED] = kind
        copies = {pattern for (_, pattern), kind in faults.items() if kind == "same_page"}

        def fault_of(doubt: Doubt) -> Kind | None:
            if doubt.new_place in cleared:
                return None
            if is_proved(doubt) or not copies.isdisjoint(doubt.patterns):
                return doubt.kind
            return next(filter(None, (faults.get((doubt.field, p)) for p in doubt.patterns)), None)

        return fault_of

    def _is_right(self, new_place: Hashable, doubted: int, clean: int) -> bool:
        """Return whether a new place gave the stored value more often than a doubtful one.

        `clean` pages gave a changed value there with nothing against it. They count for less.
        """
        if not isinstance(new_place, tuple):
            return False
        name, place = new_place
        confirmed = self._confirmed[new_place] + self._baselines[name].places[place]
        return confirmed + clean // _CLEAN_PER_DOUBT >= doubted

    def _is_enough(self, count: int, name: str, kind: Kind) -> bool:
        """Return whether so many likely faults prove one. Evidence on the page needs only two."""
        if kind in _KINDS_OF_FORM:
            return count >= QUORUM and self._shared.is_frequent(count, name)
        return count > 1


def _is_unexplained(each: Comparison, new: Record) -> bool:
    """Return whether an oddity is worth further requests. An unusual value alone is not."""
    now, baseline = each.now, each.baseline
    if not is_filled(each.read):  # An item that is new, or has sold out, often lacks a value.
        return each.stored is not None and not any(map(is_sold_out, new.values.values()))
    if now is None or is_availability(each.read):
        return False
    is_new_place = now.place in each.oddities and now.place not in baseline.places
    return is_new_place or ("unit", now.unit) in each.oddities


def _seconded(doubts: ScratchList[Doubt]) -> Iterator[tuple[str, Kind]]:
    """Yield the faults that one page gives evidence of, while a few others look the same.

    A page whose value has also changed cannot show the stored one. But if many pages look the same
    and only one has evidence, that is chance.
    """
    odd = Counter((d.field, each) for d in doubts if d.weight == Weight.ODD for each in d.patterns)
    for doubt in doubts:
        if doubt.weight == Weight.LIKELY and doubt.kind in ("moved", "wrong_element"):
            alike = max((odd[doubt.field, each] for each in doubt.patterns), default=0)
            if doubt.stored is not None and 0 < alike <= QUORUM:
                yield doubt.field, doubt.kind
        elif doubt.weight == Weight.LIKELY and odd[doubt.field, ("value", hash_of(doubt.read))]:
            yield doubt.field, doubt.kind  # A new record has the same placeholder price.
