"""The loop of days and minutes, in which cron wakes bylgja and the results are judged."""

import sqlite3
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from random import Random

from benchmarks.year.cron import Cron, Line
from benchmarks.year.ledger import Ledger, Week
from benchmarks.year.machine import Command, Finished, Machine
from benchmarks.year.mail import Notice, body_of, notices_in
from benchmarks.year.mishaps import Mishaps
from benchmarks.year.serving import Receiver
from benchmarks.year.sources import Row, Source
from benchmarks.year.story import Story
from benchmarks.year.timetable import Occurrences, schedule_file

# Berlin's clocks change on these days. Even seeds take the one in autumn.
_CLOCK_CHANGES = (datetime(2027, 10, 31, tzinfo=UTC), datetime(2027, 3, 28, tzinfo=UTC))
_OWNER_READS_MAIL_AT = time(9, 40)
_FIRST_CALM_DAYS = _LAST_CALM_DAYS = 3
_CHILDREN_OF_A_WAKE = 7  # runs, and senders of webhooks and alerts
_TAKEN_BACK = "it was tried, and taken back"
_DELIVERY = "the delivery of changes"


@dataclass(frozen=True)
class Settings:
    sources: int = 12
    days: int = 120
    calm_days: float = 4  # between the events of one site, on average, and of the machine
    idle_minutes: int = 360  # between the starts of a frequent cron line that has nothing to do
    is_warm: bool = False
    rows: Sequence[Row] = ()


def simulate(seed: int, settings: Settings, folder: Path) -> Ledger:
    with ExitStack() as stack:
        return _Simulation(seed, settings, folder / "workspace", stack).run()


class _Simulation:
    def __init__(self, seed: int, settings: Settings, home: Path, stack: ExitStack) -> None:
        self._settings, self._ledger, self._dice = settings, Ledger(), Random(seed)
        self._start = _CLOCK_CHANGES[seed % 2] - timedelta(days=settings.days // 2)
        (home / "configs").mkdir(parents=True)
        machine = Machine(home, self._start, is_warm=settings.is_warm)
        self._machine = stack.enter_context(closing(machine))
        self._alerts, self._webhook = services = Receiver(), Receiver()
        sources = [Source(n, seed, settings.rows, machine) for n in range(settings.sources)]
        for each in (*services, *(source.site for source in sources)):
            stack.callback(each.server.close)
        self._stories = {s.name: Story(s, self._ledger, settings.calm_days) for s in sources}
        groups = {source.name: source.kind.group for source in sources}
        self._occurrences = Occurrences(groups, self._start, settings.days)
        sites = [source.site for source in sources]
        self._mishaps = Mishaps(machine, sites, services, self._ledger, self._dice)
        self._cron = self._install(sources, {*groups.values()})
        self._seen_runs: set[str] = set()
        self._refused: Counter[str] = Counter()  # the alerts that wait for the service, by text
        self._read = self._heard = 0  # of the alerts that the service received, and was offered

    def _install(self, sources: Sequence[Source], groups: set[str]) -> Cron:
        home, cron_file = self._machine.home, self._machine.home.with_name("cron")
        alert_url = self._alerts.server.origin.replace("http", "json")
        settings = f"BYLGJA_ALERT_URLS={alert_url}\nRECEIVER={self._webhook.server.origin}\n"
        (home / ".env").write_text(settings)
        (home / "schedule.yaml").write_text(schedule_file(groups))
        for site in (source.site for source in sources if source.kind.layout == "library"):
            urls = (site.server.origin + site.items[number]["path"] for number in site.live)
            self._must("urls", "add", *urls, "--tag", "library")
        self._must("install-cron", "--target", str(cron_file), "--log-dir", str(home / "logs"))
        return Cron(cron_file.read_text())

    def _must(self, *words: str) -> None:
        code, output = self._machine.bylgja(*words)
        if code:
            raise RuntimeError(f"bylgja {' '.join(words)} exited with {code}:\n{output}")

    def run(self) -> Ledger:
        ledger, days = self._ledger, self._settings.days
        for ledger.day in range(days):
            is_calm = not _FIRST_CALM_DAYS <= ledger.day < days - _LAST_CALM_DAYS
            for story in self._stories.values():
                story.begin_day(is_calm=is_calm)
            is_time = self._dice.random() < 1 / (1 + self._settings.calm_days)
            if is_time and not (is_calm or self._mishaps.is_busy):
                self._mishaps.plan_one()
            for minute in range(24 * 60):
                self._minute(self._start + timedelta(days=ledger.day, minutes=minute))
            if ledger.day % 7 == 6:
                self._end_week()
        self._check_the_end()
        return ledger

    def _minute(self, now: datetime) -> None:
        machine, mishaps = self._machine, self._mishaps
        machine.true_time = max(machine.true_time, now)
        mishaps.carry_out()
        if mishaps.is_machine_down:
            self._cron.restart()
            return
        shown = now + machine.clock_error
        due = self._occurrences.note_minute(shown)
        is_kept = mishaps.is_unsettled or shown.timestamp() // 60 % self._settings.idle_minutes == 0
        lines = self._cron.due(shown)
        if lines := [e for e in lines if is_kept or not e.is_frequent or e.schedule in due]:
            self._wake([Command(each.words, self._children(each, due)) for each in lines])
        if now.time() == _OWNER_READS_MAIL_AT:
            for story in self._stories.values():
                story.let_the_owner_act(self._run_for_the_owner)

    def _children(self, line: Line, due: Collection[str]) -> int | None:
        if line.schedule is None:
            return 1
        return _CHILDREN_OF_A_WAKE if line.schedule in due else None

    def _wake(self, commands: Sequence[Command]) -> None:
        results = self._machine.run(commands, is_for_cron=True)
        seconds, week = self._machine.cpu_seconds, self._ledger.weeks[-1]
        self._ledger.counts["wakes"] += len(commands)
        if runs := self._judge(results):
            week.runs += runs
            week.run_seconds += seconds

    def _run_for_the_owner(self, *words: str) -> Finished:
        result = self._machine.bylgja(*words)
        self._ledger.counts["owner's commands"] += 1
        self._judge([result])
        return result

    def _judge(self, results: Sequence[Finished]) -> int:
        """Judge what the last commands did, and return the number of runs that they ended."""
        for _, output in results:
            if "Traceback" in output:
                self._ledger.fail("tracebacks", output[-600:])
        notices = self._new_notices()
        self._judge_machine_alerts([each for each in notices if each.subject not in self._stories])
        with closing(self._database()) as database:
            query = "SELECT * FROM runs WHERE status NOT IN ('running', 'skipped') ORDER BY id"
            runs = [run for run in database.execute(query) if run["run_id"] not in self._seen_runs]
            self._seen_runs |= {run["run_id"] for run in runs}
            for name, story in self._stories.items():
                own = [run for run in runs if run["source"] == name and run["mode"] != "undo"]
                about = [each for each in notices if each.subject == name]
                self._note_occurrences(story, own, about)
                story.note_step(database, own, about)
        for alert in self._alerts.received[self._read :]:
            for notice in (each for each in notices_in(alert) if each.subject in self._stories):
                self._stories[notice.subject].receive(notice)
        self._read = len(self._alerts.received)
        self._ledger.counts["runs"] += len(runs)
        return len(runs)

    def _note_occurrences(
        self, story: Story, runs: Sequence[sqlite3.Row], notices: Sequence[Notice]
    ) -> None:
        """The crawl that follows an automatic repair belongs to the run before it."""
        has_repair = any(n.kind == "repair" or _TAKEN_BACK in n.text for n in notices)
        has_repair = has_repair or any(_TAKEN_BACK in run["warnings"] for run in runs)
        scheduled = [run for run in runs if run["schedule"] and run["stopped_by"] != "crash"]
        for before, run in zip([None, *scheduled], scheduled, strict=False):
            if has_repair and before and before["schedule"] == run["schedule"]:
                has_repair = False
                continue
            started_at = datetime.fromisoformat(run["started_at"])
            self._occurrences.note_run(run["schedule"], run["source"], started_at)
            story.note_occurrence(run)

    def _new_notices(self) -> list[Notice]:
        """Return what was raised since the last look, also if the service refused it."""
        notices, offered = [], self._alerts.offered[self._heard :]
        self._heard += len(offered)
        for alert in offered:
            text = body_of(alert)
            if not self._refused[text]:
                notices += notices_in(alert)
            self._refused[text] = int(self._alerts.is_down)
        return notices

    def _judge_machine_alerts(self, notices: Sequence[Notice]) -> None:
        fault = self._mishaps.webhook_fault
        if fault and len(self._webhook.offered) > len(self._webhook.received):
            fault.runs_met, fault.first_met = 1, "the first pass an hour later"
        for notice in notices:
            if fault and notice.subject == _DELIVERY:
                if notice.kind == "trouble" and self._webhook.is_down:
                    fault.alerted_at_run = 1
                if notice.kind == "recovery":
                    self._mishaps.webhook_fault = None
            elif notice.kind != "recovery":
                self._ledger.fail("false alarms", notice.text)

    def _database(self) -> sqlite3.Connection:
        database = sqlite3.connect(f"file:{self._machine.home}/data/bylgja.db?mode=ro", uri=True)
        database.row_factory = sqlite3.Row
        return database

    def _end_week(self) -> None:
        week, home, seconds = self._ledger.weeks[-1], self._machine.home, []
        for _ in range(3):
            self._machine.bylgja("health")
            seconds.append(self._machine.cpu_seconds)
        week.health_seconds = min(seconds)
        week.disk_bytes = sum(file.stat().st_size for file in home.rglob("*") if file.is_file())
        with closing(self._database()) as database:
            query = "SELECT (SELECT count(*) FROM records) + (SELECT count(*) FROM changes)"
            week.rows = database.execute(query).fetchone()[0]
        self._ledger.weeks.append(Week())

    def _check_the_end(self) -> None:
        ledger, occurrences = self._ledger, self._occurrences
        ledger.counts["occurrences"] = occurrences.expected.total()
        for measure, surplus in (
            ("lost occurrences", occurrences.expected - occurrences.seen),
            ("doubled occurrences", occurrences.seen - occurrences.expected),
        ):
            for schedule, source, moment in surplus.elements():
                ledger.fail(measure, f"{source}: {schedule} at {moment}")
        got = {change["id"] for batch in self._webhook.received for change in batch["changes"]}
        with closing(self._database()) as database:
            for number, source in database.execute("SELECT id, source FROM changes"):
                if self._stories[source].source.has_webhook:
                    ledger.counts["webhook events"] += 1
                    if number not in got:
                        ledger.fail("missed events", f"{source}: event {number}")
        for text in +self._refused:
            ledger.fail("missed alerts", text)
        code, output = self._machine.bylgja("db", "check")
        if code:
            ledger.fail("database problems", output)
