"""Reads what the configs and the schedules expect of each source.

Validating fifty configs takes longer than all the rest of `health`, so the result for each valid
config is cached until its text, a base or a variable that it uses changes.
"""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, replace
from hashlib import blake2b
from pathlib import Path
from typing import Any

from bylgja.config.catalog import config_file
from bylgja.config.inheritance import read_config
from bylgja.config.schedule.loader import Timetable
from bylgja.config.workspace import Workspace
from bylgja.crawl.sources import checked_draft
from bylgja.health.history import Expectations, SourceSchedule
from bylgja.model import clock
from bylgja.model.errors import ConfigError, Problem, errors_in
from bylgja.model.health import HealthRules
from bylgja.model.runs import Mode
from bylgja.model.schedules import Cron, Schedule
from bylgja.schedule.due import (
    held_back_until,
    overdue_occurrence,
    typical_interval_seconds,
    upcoming,
)
from bylgja.schedule.state import watermark_for
from bylgja.schedule.targets import plan_of
from bylgja.store.store import Store
from bylgja.system import cache

_CACHE_FILE = "sound-configs.json"


def expectations(
    workspace: Workspace, timetable: Timetable, names: Iterable[str]
) -> dict[str, Expectations]:
    """Return each named source's expectations. An error in its own schedule is a config error."""
    cached, fresh, found = _read_cache(workspace), {}, {}
    for name in names:
        digest = _digest(workspace, name)
        if name in cached and cached[name][0] == digest:
            found[name] = cached[name][1]
            continue
        found[name] = _validate(workspace, name)
        if digest and not found[name].config_error:
            fresh[name] = digest, found[name]
    if fresh and workspace.data_dir.is_dir():
        stored = {name: (digest, asdict(each)) for name, (digest, each) in (cached | fresh).items()}
        cache.write(workspace.data_dir / _CACHE_FILE, stored)
    blocks = (name for name, path in timetable.paths.items() if path == ("schedule",))
    owners = [
        (each.file.stem, each)
        for each in timetable.errors
        if each.file.parent == workspace.configs_dir
    ]
    for name, problem in (*owners, *((n, p) for n in blocks for p in timetable.broken.get(n, ()))):
        if name in found and not found[name].config_error:
            found[name] = replace(found[name], config_error=_summarize(workspace, [problem]))
    return found


def _validate(workspace: Workspace, name: str) -> Expectations:
    draft = checked_draft(workspace, config_file(workspace, name))
    source = draft.source
    return Expectations(
        rules=source.health,
        changeable_names=source.optional_names | source.volatile_names,
        page_names=frozenset(source.page_names),
        is_enabled=source.enabled,
        is_retired=source.is_retired,
        is_watched=bool(source.watch),
        has_window=source.has_window,
        config_error=_summarize(workspace, errors_in(draft.problems)),
    )


def _summarize(workspace: Workspace, errors: list[Problem]) -> str | None:
    if not errors:
        return None
    first = replace(errors[0], file=Path(os.path.relpath(errors[0].file, workspace.home)))
    return f"{first} And {len(errors) - 1} more." if len(errors) > 1 else str(first)


def _digest(workspace: Workspace, name: str) -> str | None:
    """Hash the merged config and the variables that it uses. Return None if it is unreadable."""
    try:
        text = ascii(read_config(config_file(workspace, name)).document)
    except ConfigError:
        return None
    values = [workspace.variables.get(each) for each in re.findall(r"\$\{(\w+)", text)]
    return blake2b(ascii((text, values)).encode(), digest_size=16).hexdigest()


def _read_cache(workspace: Workspace) -> dict[str, tuple[str, Expectations]]:
    """Return the digest of each source's config, and what that config expects."""
    stored = cache.read(workspace.data_dir / _CACHE_FILE) or {}
    try:
        return {name: (digest, _from_json(**keys)) for name, (digest, keys) in stored.items()}
    except (ValueError, TypeError, AttributeError, KeyError):  # valid JSON of another shape
        return {}


def _from_json(
    rules: dict[str, Any], changeable_names: list[str], page_names: list[str], **others: Any
) -> Expectations:
    health = replace(HealthRules(**rules), required_fields=tuple(rules["required_fields"]))
    return Expectations(health, frozenset(changeable_names), frozenset(page_names), **others)


def plans_by_source(
    workspace: Workspace, store: Store, schedules: Iterable[Schedule], sources: Iterable[str]
) -> dict[str, list[SourceSchedule]]:
    """Return the enabled schedules that crawl each of `sources`."""
    wanted, now, watermarks = set(sources), clock.now(), store.claims.marks()
    busy = {run.schedule for run in store.runs.running()}
    waits = {}
    if turns := [each for each in store.queue.local_entries() if each.is_turn]:
        from bylgja.health.line import line_findings  # most of the time there is no turn

        busy |= {turn.run_request.schedule for turn in turns}
        schedules = list(schedules)
        waits = line_findings(workspace, store, Timetable({each.name: each for each in schedules}))
    interval_of = functools.cache(lambda timed: typical_interval_seconds(timed, now))
    plans = defaultdict(list)
    for schedule in (each for each in schedules if each.enabled):
        watermark = watermark_for(schedule, watermarks.get(schedule.name), now)
        # An `every` schedule waits for its own turn, however long that takes.
        is_waiting = schedule.name in busy and not isinstance(schedule.timing, Cron)
        if not (crawled := wanted.intersection(plan_of(workspace, store, schedule).sources)):
            continue
        held_until = held_back_until(schedule, watermark, now)
        plan = SourceSchedule(
            name=schedule.name,
            mode=_mode_of(schedule),
            max_items=schedule.max_items,
            interval_seconds=interval_of(_timing_only(schedule)),
            next_run_at=held_until or next(upcoming(schedule, watermark, now)),
            is_held_back=held_until is not None,
            retries=schedule.retries,
            retry_delay_seconds=schedule.retry_delay_seconds,
            overdue_since=None if is_waiting else overdue_occurrence(schedule, watermark, now),
        )
        for source in crawled:
            plans[source].append(replace(plan, wait=waits.get(source)))
    return plans


def _mode_of(schedule: Schedule) -> Mode:
    if schedule.is_library:
        return "library"
    return "incremental" if schedule.incremental else "full"


def _timing_only(schedule: Schedule) -> Schedule:
    """Return the timing shifted to midnight, so that staggered schedules share a cache key."""
    timing = schedule.timing
    if isinstance(timing, Cron):
        minutes = tuple(minute - timing.minutes[0] for minute in timing.minutes)
        hours = tuple(hour - timing.hours[0] for hour in timing.hours)
        timing = replace(timing, minutes=minutes, hours=hours)
    return Schedule("", Path(), timing)
