"""Compares what a crawl left with the site's truth."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.guard.crawling import Seen, number_in
from benchmarks.guard.sites import Items, Site

MOST_AFFECTED_WITHOUT_ALERT = 2


@dataclass(frozen=True)
class Day:
    site: Site
    truth: Items
    before: Seen
    after: Seen

    def misread(self, seen: Seen) -> dict[int, list[str]]:
        """Return the untrue fields of each item that the crawl requested."""
        wrong = {
            number: [
                name
                for name in self.site.fields
                if not self.site.is_true(name, seen.records.get(number, {}).get(name), item)
            ]
            for number, item in self.truth.items()
            if self.site.layout != "pages" or item["path"] in seen.requested
        }
        return {number: names for number, names in wrong.items() if names}

    def fault_failures(self, affected: dict[int, list[str]]) -> Iterator[str]:
        """Yield how the day fell short. `affected` is what an unguarded crawl misread."""
        if damage := list(self._damage()):
            yield f"damaged: {len(damage)} values, such as {damage[0]}"
        digests = " ".join(each.body for each in self._new_alerts() if each.kind == "watch")
        told = {int(number) for number in re.findall(r"/p/(\d+)", digests)}
        wrong = {
            n for n, names in affected.items() if "price" in names or n not in self.before.records
        }
        if told & wrong:
            yield f"watch: a rule fired for items {sorted(told & wrong)}"
        has_alert = any(each.kind == "trouble" for each in self.after.alerts)
        is_told = self.after.state == "failing" and has_alert
        if len(affected) > MOST_AFFECTED_WITHOUT_ALERT and not is_told:
            yield f"silent: {len(affected)} records are affected, and health is {self.after.state}"

    def honest_failures(self) -> Iterator[str]:
        if self.after.run.records_held:
            yield f"held: {self.after.run.records_held} records"
        if wrong := self.misread(self.after):
            number, names = next(iter(wrong.items()))
            yield f"not stored: {len(wrong)} records, such as {self._describe(number, names[0])}"
        if self.after.state == "failing" or any(a.kind == "trouble" for a in self._new_alerts()):
            yield f"alert: health is {self.after.state}"

    def held_needlessly(self, affected: dict[int, list[str]], reached: set[int]) -> int:
        """Count the right records that were held. `reached` are the items that have the fault."""
        # An incremental run may request, and rightly hold, more faulty pages than `affected` has.
        faulty = {n for n in reached if self.truth[n]["path"] in self.after.requested} | {*affected}
        stale = self.misread(self.after).keys() - faulty
        return max(len(stale), self.after.run.records_held - len(faulty))

    def _new_alerts(self) -> list:
        return self.after.alerts[len(self.before.alerts) :]

    def _damage(self) -> Iterator[str]:
        for number, values in self.after.records.items():
            old = self.before.records.get(number)
            for name in self.site.fields:
                is_kept = old is not None and old.get(name) == values.get(name)
                if not is_kept and not self.site.is_true(
                    name, values.get(name), self.truth[number]
                ):
                    yield self._describe(number, name)
        for event in self.after.events:
            number = number_in(event.url)
            stored = self.after.records.get(number, {})
            is_astray = any(stored.get(name) != new for name, (_, new) in event.fields.items())
            if event.kind == "removed" or is_astray:
                yield f"a false `{event.kind}` event for item {number}"

    def _describe(self, number: int, name: str) -> str:
        old, new = (
            repr(seen.records[number].get(name)) if number in seen.records else "no record"
            for seen in (self.before, self.after)
        )
        return f"{name} of item {number}: was {old}, is {new}, truly {self.truth[number][name]!r}"
