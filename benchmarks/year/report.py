"""Puts the results of several seeds in a table, beside the targets."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from benchmarks.year.ledger import Fault, Ledger, Week

# A column's cell, and whether it reaches the target.
Cell = tuple[str, bool]
_NOT_MEASURED = "not measured", True


def met(ledger: Ledger) -> list[Fault]:
    return [fault for fault in ledger.faults if fault.runs_met]


def _share(part: int, whole: int, target: float) -> Cell:
    if not whole:
        return _NOT_MEASURED
    return f"{part} of {whole} ({part / whole:.1%})", part >= target * whole


def _alerted(ledger: Ledger) -> Cell:
    return _share(sum(fault.alerted_at_run == 1 for fault in met(ledger)), len(met(ledger)), 0.98)


def _none(*measures: str, of: str = "") -> Callable[[Ledger], Cell]:
    def cell(ledger: Ledger) -> Cell:
        counts = [ledger.count_of(each) for each in measures]
        whole = f" of {ledger.counts[of]:,}" * bool(of)
        return " and ".join(map(str, counts)) + whole, not any(counts)

    return cell


def _false_alarms(ledger: Ledger) -> Cell:
    count, runs = ledger.count_of("false alarms"), ledger.counts["runs"]
    return f"{count} in {runs:,} runs", count * 1000 <= runs


def _redesigns(ledger: Ledger) -> list[Fault]:
    return [each for each in met(ledger) if "redesign" in each.kind and each.has_auto_repair]


def _mended(ledger: Ledger) -> Cell:
    redesigns = _redesigns(ledger)
    return _share(sum(each.mended == "automatically" for each in redesigns), len(redesigns), 0.85)


def _requests(made: str, least: str, target: float = float("inf")) -> Callable[[Ledger], Cell]:
    def cell(ledger: Ledger) -> Cell:
        ratio = ledger.counts[made] / (ledger.counts[least] or 1)
        return f"{ratio:.2f}", ratio <= target

    return cell


def _growth(measure: Callable[[Week], float]) -> Callable[[Ledger], Cell]:
    """Compare the last week with the second, by which the backups have reached their number."""

    def cell(ledger: Ledger) -> Cell:
        weeks = ledger.weeks[1:-1]
        if len(weeks) < 2:
            return _NOT_MEASURED
        factor = measure(weeks[-1]) / measure(weeks[0])
        return f"{factor:.2f}", factor <= weeks[-1].rows / weeks[0].rows

    return cell


ROWS: tuple[tuple[str, str, Callable[[Ledger], Cell]], ...] = (
    ("Faults alerted by the first run that met them", "98%", _alerted),
    (
        "Wrong values, and false removals",
        "0",
        _none("wrong values", "false removals", of="changes"),
    ),
    ("False alarms", "1 in 1,000 runs", _false_alarms),
    ("Redesigns mended by `auto_repair` alone", "85%", _mended),
    ("Wrong automatic repairs", "0", _none("wrong repairs", of="automatic repairs")),
    (
        "Occurrences lost, and doubled",
        "0",
        _none("lost occurrences", "doubled occurrences", of="occurrences"),
    ),
    ("Events that the webhook never got", "0", _none("missed events", of="webhook events")),
    ("Alerts that never arrived", "0", _none("missed alerts")),
    ("Records that a good run left out of date", "0", _none("stale records")),
    ("Tracebacks, and problems in `db check`", "0", _none("tracebacks", "database problems")),
    ("Requests, as a multiple of the least", "1.3", _requests("requests", "least requests", 1.3)),
    (
        "The same, in incremental runs alone",
        "",
        _requests("incremental requests", "least incremental requests"),
    ),
    (
        "The same, against knowing which pages changed",
        "",
        _requests("requests", "least requests with foresight"),
    ),
    ("Growth of the records and changes", "", _growth(lambda week: week.rows)),
    ("Growth of the disk space", "no more", _growth(lambda week: week.disk_bytes)),
    ("Growth of a run's CPU time", "no more", _growth(lambda week: week.run_seconds / week.runs)),
    ("Growth of the CPU time of `health`", "no more", _growth(lambda week: week.health_seconds)),
)


def shortfalls(ledger: Ledger) -> list[str]:
    """Return the measures that miss their targets."""
    return [name for name, _, measure in ROWS if not measure(ledger)[1]]


def table(ledgers: Mapping[int, Ledger]) -> str:
    lines = [["Measure", "Target", *(f"Seed {seed}" for seed in ledgers)]]
    lines.append(["---"] * len(lines[0]))
    for name, target, measure in ROWS:
        cells = (
            text if is_good else f"**{text}**" for text, is_good in map(measure, ledgers.values())
        )
        lines.append([name, target, *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def details(ledger: Ledger) -> Iterator[str]:
    """Yield each instance of a shortfall, and then all that was counted."""
    for fault in met(ledger):
        if fault.alerted_at_run != 1:
            when = f"at run {fault.alerted_at_run}" if fault.alerted_at_run else "never"
            yield f"alerted {when}: {fault}"
    for fault in _redesigns(ledger):
        if fault.mended != "automatically":
            yield f"mended {fault.mended or 'never'}: {fault}"
    for measure, instances in ledger.failures.items():
        yield from (f"{measure}: {each}" for each in instances)
    counts = ledger.counts + Counter(f"fault: {fault.kind}" for fault in met(ledger))
    yield from (f"{count:>8,} {name}" for name, count in sorted(counts.items()))
