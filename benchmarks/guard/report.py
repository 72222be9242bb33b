"""Writes the results as Markdown tables, and explains each failure."""

from collections.abc import Iterator, Sequence

from benchmarks.guard.trials import Result


def summary(results: Sequence[Result]) -> str:
    counted = [each for each in results if each.counts]
    faults = [each for each in counted if each.is_fault]
    honest = [each for each in counted if not each.is_fault]
    damaging = sum(any("damaged:" in line for line in each.failures) for each in faults)
    needless = [each.held_needlessly for each in faults if each.held_needlessly]
    return "\n".join(
        [
            *_table("Faults held with no value damaged", faults),
            *_table("Alarms on honest changes", honest),
            f"Faults that damaged a value or stored a wrong record: {damaging}.",
            f"Right records held during faults: {sum(needless)}, in {len(needless)} scenarios.",
            f"Scenarios that did not count: {len(results) - len(counted)}.",
        ]
    )


def _table(title: str, results: Sequence[Result]) -> Iterator[str]:
    yield f"| {title} | Real pages | Generated sites | Both |"
    yield "|---|---|---|---|"
    for kind in [*sorted({each.kind for each in results}), None]:
        row = [each for each in results if kind in (None, each.kind)]
        groups = [r for r in row if r.is_real], [r for r in row if not r.is_real], row
        yield f"| {kind or '**All**'} | {' | '.join(map(_cell, groups))} |"
    yield ""


def _cell(results: Sequence[Result]) -> str:
    if not results:
        return "-"
    total, failed = len(results), sum(bool(each.failures) for each in results)
    if results[0].is_fault:
        return f"{total - failed} of {total} ({(total - failed) / total:.1%})"
    return f"{failed} of {total}"


def explain(result: Result) -> str:
    verdict = "not counted" if not result.counts else "FAILED" if result.failures else "passed"
    lines = [f"{result.id} ({result.kind}): {verdict}", *result.failures]
    if result.held_needlessly:
        lines.append(f"held needlessly: {result.held_needlessly}")
    if result.last:
        run = result.last.run
        lines.append(f"run: {run.status}, cause {run.cause}, {run.records_held} held")
        lines += [run.detail] if run.detail and not run.suspects else []
        lines += [
            f"suspect: {each.field}, {each.kind}, {each.count}: {shown.stored!r} -> {shown.read!r}"
            for each in run.suspects
            for shown in each.examples[:1]
        ]
    return "\n    ".join(lines)
