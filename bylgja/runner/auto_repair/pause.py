"""Keeps a search that has failed from being repeated while there is nothing new to look at."""

from datetime import timedelta
from pathlib import Path

from bylgja.config.inheritance import last_edited_at
from bylgja.model import clock
from bylgja.model.alerts import REPAIR_NOTE, REPAIR_TAKEN_BACK
from bylgja.model.runs import Run
from bylgja.store.store import Store

GIVEN_UP = "it was given up, because"

_REPEATED = "the last attempt was at"
_SHORT_PAUSE = timedelta(hours=1)  # after a search that could not finish
_LONG_PAUSE = timedelta(days=7)
_MOST_RUNS = 200
_MORE_FAILED_PAGES = 1.2  # a failure that has spread by this factor is new evidence


def recent_outcome(store: Store, run: Run, config: Path) -> list[str]:
    """Return the notes of a recent attempt at the same problem, which would only be repeated."""
    now, edited_at = clock.now(), last_edited_at(config)
    recent = store.runs.begun_since(run.source, now - _LONG_PAUSE, _MOST_RUNS)
    earlier = [each for each in recent if each.run_id != run.run_id and each.mode != "undo"]
    for place, each in enumerate(earlier):
        notes = [w.removeprefix(REPAIR_NOTE) for w in each.warnings if w.startswith(REPAIR_NOTE)]
        if each.status == "success" and not notes:
            break
        if not (notes and each.finished_at and edited_at) or notes[0].startswith(_REPEATED):
            continue
        is_recent = each.started_at >= now - _SHORT_PAUSE
        if REPAIR_TAKEN_BACK in each.warnings:
            # This is the second crawl. The old config was written back just after it.
            failed = earlier[place + 1 : place + 2]
            is_current = edited_at <= each.finished_at + _SHORT_PAUSE
            applies = is_recent or (is_current and any(_is_alike(run, e) for e in failed))
        else:
            has_finished = not notes[0].startswith(GIVEN_UP)
            is_current = edited_at <= each.finished_at
            applies = (is_recent or has_finished) and is_current and _is_alike(run, each)
        if applies:
            return [f"{_REPEATED} {clock.iso_seconds(each.started_at)}.", *notes]
    return []


def _is_alike(run: Run, earlier: Run) -> bool:
    """Return whether it fails as the earlier run did: in no other field, and on few more pages."""
    has_spread = _failed_pages(run) > _MORE_FAILED_PAGES * _failed_pages(earlier)
    return (run.cause, _lost(run)) == (earlier.cause, _lost(earlier)) and not has_spread


def _failed_pages(run: Run) -> int:
    return run.records_held + run.error_count


def _lost(run: Run) -> set[str]:
    empty = {name for name, share in run.coverage.items() if not share}
    return empty | {suspect.field for suspect in run.suspects}
