"""One source's months: the events that come to its site, and whether each fault was alerted."""

import sqlite3
from collections.abc import Callable, Sequence

from benchmarks.guard.sites import DoesNotApply
from benchmarks.year import owner
from benchmarks.year.audit import Audit
from benchmarks.year.events import EVENTS
from benchmarks.year.ledger import Fault, Ledger
from benchmarks.year.machine import Finished
from benchmarks.year.mail import Notice
from benchmarks.year.sources import Source


class Story:
    def __init__(self, source: Source, ledger: Ledger, calm_days: float) -> None:
        self.source, self._site, self._ledger = source, source.site, ledger
        self._audit = Audit(source, ledger)
        self._chance = 1 / (1 + calm_days)
        self._fault: Fault | None = None  # the site's present one
        self._crash: Fault | None = None
        self._last_run_met_a_fault = False
        self._is_failing = False  # as far as the alerts say
        self._is_config_outdated = False  # It was mended for a fault that has since ended.
        self._unread: Notice | None = None

    def begin_day(self, *, is_calm: bool) -> None:
        site, is_unwell = self._site, self._is_failing or self._is_config_outdated
        site.churn()
        if site.event:
            site.event.age += 1
            self._end_event_if_over()
        elif not (is_calm or is_unwell) and self.source.dice.random() < self._chance:
            self._begin_event()

    def note_step(
        self, database: sqlite3.Connection, runs: Sequence[sqlite3.Row], notices: Sequence[Notice]
    ) -> None:
        """Judge the runs that some commands ended, and the alerts that they raised."""
        site, fault = self._site, self._fault
        culprits = self._audit.check_changes(database) if runs or site.requests else set()
        faulty = {asked.path for asked, is_faulty in site.requests if is_faulty}
        ended = [run for run in runs if run["stopped_by"] != "crash"]
        if ended:
            self._audit.check_freshness(ended)
            if fault and faulty:
                fault.runs_met += 1
                fault.first_met = fault.first_met or f"{ended[0]['mode']}, {len(faulty)} pages"
        if len(ended) < len(runs):
            self._crash = Fault(self._ledger.day, site.name, "killed run", "kill -9", 1, "a run")
            self._ledger.faults.append(self._crash)
        for notice in notices:
            # A repair's alert names the crawl that was made with the repaired config.
            self._note_alert(notice, any(run_id in notice.text for run_id in culprits))
        if ended:  # A reminder may have been raised before these runs ended.
            self._last_run_met_a_fault = bool(faulty)
        if ended and len(ended) == len(runs):
            self._crash = None
        self._ledger.counts["requests"] += len(site.requests)
        site.requests.clear()

    def note_occurrence(self, run: sqlite3.Row) -> None:
        self._audit.note_needs(run)

    def receive(self, notice: Notice) -> None:
        self._unread = notice if notice.next_step else None

    def let_the_owner_act(self, run: Callable[..., Finished]) -> None:
        notice, self._unread = self._unread, None
        if notice and (how := owner.follow(notice, self.source, run)):
            self._ledger.counts[f"configs mended {how}"] += 1
            if self._fault and self._fault.mended != "wrongly":
                self._fault.mended = how

    def _note_alert(self, notice: Notice, has_wrong_values: bool) -> None:
        site, fault, was_failing = self._site, self._fault, self._is_failing
        self._is_failing = notice.kind in ("trouble", "reminder")
        is_outdated = self._is_config_outdated
        self._is_config_outdated &= notice.kind not in ("recovery", "repair")
        if notice.kind == "recovery":
            return
        for each in filter(None, (fault, self._crash)):
            if each.runs_met and not each.alerted_at_run:
                each.alerted_at_run = each.runs_met
        if notice.kind == "repair":
            self._ledger.counts["automatic repairs"] += 1
            if has_wrong_values:
                self._ledger.fail("wrong repairs", f"{site.name}: {notice.text}")
            if fault and not fault.mended:
                fault.mended = "wrongly" if has_wrong_values else "automatically"
        # A reminder is right until a run has had the chance to see that the site is well again.
        is_right = (fault and fault.runs_met) or self._crash or is_outdated
        is_right = is_right or (notice.kind == "reminder" and self._last_run_met_a_fault)
        is_right = is_right or (was_failing and "(crash)" in notice.text)
        if not is_right and (notice.kind == "repair" or self.source.reads_the_truth()):
            during = f" during {site.event.kind} ({site.event.variant})" if site.event else ""
            self._ledger.fail("false alarms", f"{site.name}{during}: {notice.text}")

    def _begin_event(self) -> None:
        """Draw events until one applies. An edit must mislead the config if it is a fault."""
        site, dice = self._site, self.source.dice
        draw = dice.choices(list(EVENTS), list(EVENTS.values()))[0]
        for _ in range(6):
            try:
                event = site.event = draw(site, dice)
            except DoesNotApply:
                break
            if not (event.edit or event.design) or self.source.reads_the_truth() != event.is_fault:
                self._ledger.counts["honest events"] += not event.is_fault
                if event.is_fault:
                    self._fault = Fault(self._ledger.day, site.name, event.kind, event.variant)
                    self._fault.has_auto_repair = self.source.kind.has_auto_repair
                    self._ledger.faults.append(self._fault)
                return
        site.event = None

    def _end_event_if_over(self) -> None:
        site, event = self._site, self._site.event
        if event.age < len(event.shares):
            return
        if event.design:
            site.design, site.restyle = event.design, None
            if self._is_failing:
                return
            if not self.source.reads_the_truth():
                if self._fault.mended == "automatically":
                    self._fault.mended = "wrongly"
                    self._ledger.fail("wrong repairs", f"{site.name}: its config still misreads")
                return
        if event.kind == "restyle":
            site.restyle = event
        was_mended = event.edit and self._fault and self._fault.mended
        site.event = self._fault = None
        self._is_config_outdated = bool(was_mended) and not self.source.reads_the_truth()
