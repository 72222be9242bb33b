"""Each source's suggested interval, as `health` would judge it.

Reading the schedules takes longer than all else that `stats` does, so what they say is noted in a
file until one of them changes. The note can only spare work: a damaged one is made anew.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bylgja.config.workspace import Workspace
from bylgja.data.names import known_sources
from bylgja.health.advice import Advice, advice_for
from bylgja.health.history import Expectations, Plan, histories
from bylgja.schedule.idle import inputs_digest
from bylgja.store.store import Store
from bylgja.system.files import replacing

Plans = dict[str, list[Plan]]


def advice_by_source(
    workspace: Workspace, store: Store, sources: Sequence[str]
) -> dict[str, Advice | None]:
    found = histories(store, dict.fromkeys(sources, Expectations()), _plans(workspace, store))
    return {history.source: advice_for(history) for history in found}


def _plans(workspace: Workspace, store: Store) -> Plans:
    file, digest = workspace.data_dir / "source-plans.json", inputs_digest(workspace)
    with suppress(OSError, ValueError, TypeError, AttributeError, KeyError):
        noted = json.loads(file.read_bytes())[digest]
        return {source: [Plan(*plan) for plan in plans] for source, plans in noted.items()}
    from bylgja.config.schedule.loader import load_timetable
    from bylgja.health.schedules import plans_by_source

    schedules = load_timetable(workspace).schedules.values()
    plans = plans_by_source(workspace, store, schedules, known_sources(workspace, store))
    # What a schedule over the library crawls depends on its URLs, which no file's digest covers.
    if not any(schedule.enabled and schedule.is_library for schedule in schedules):
        _note(file, digest, plans)
    return plans


def _note(file: Path, digest: str, plans: Plans) -> None:
    lasting = {
        source: [(each.name, each.mode, each.max_items, each.interval_seconds) for each in its]
        for source, its in plans.items()
    }
    with suppress(OSError), replacing(file) as opened:
        opened.write(json.dumps({digest: lasting}).encode())
