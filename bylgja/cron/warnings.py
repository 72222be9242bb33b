"""Finds what would keep an installed cron file from doing what its owner expects."""

import re
from collections.abc import Iterator
from contextlib import suppress

from bylgja.config.catalog import config_file, source_names
from bylgja.config.inheritance import read_config
from bylgja.config.recipients import read_notify_lists
from bylgja.config.schedule.host_zone import host_zone, system_zone
from bylgja.config.textfile import read_text
from bylgja.config.workspace import Workspace, read_env_file
from bylgja.cron import host
from bylgja.cron.plan import (
    CronPlan,
)
from bylgja.model.alerts import SETTING
from bylgja.model.errors import ConfigError
from bylgja.notify.destinations import destinations
from bylgja.notify.routing import notify_problems
from bylgja.schedule.checks import timetable_problems

_SET_BY_CRON_FILE = ("BYLGJA_HOME", "BYLGJA_LOG_DIR")
_READ_BY_CRAWLS = re.compile(r"BYLGJA_\w+|(?i:(https?|all|no)_proxy)|REQUESTS_CA_BUNDLE")


def cron_warnings(plan: CronPlan) -> Iterator[str]:
    workspace, timetable = plan.current.workspace, plan.current.timetable
    yield from map(str, timetable_problems(workspace, timetable))
    for name, problems in timetable.unreadable_configs.items():
        yield f"{problems[0]} If {name} has a schedule of its own, that cannot run."
    if not any(schedule.enabled for schedule in timetable.schedules.values()):
        yield f"No schedule is enabled. Write one in {workspace.schedule_file}."
    if not host.find_account(plan.setup.user):
        yield f"There is no user {plan.setup.user!r} here, and cron ignores a file that names one."
    if names := _only_in_shell(workspace):
        yield f"Cron will not see this shell's {', '.join(names)}. Use {workspace.env_file}."
    if plan.setup.zone is None:
        yield (
            f"TZ is {host_zone(workspace)} here, but the system's zone is {system_zone()}. "
            "Schedules that name no zone follow TZ. Set defaults.timezone to be sure."
        )
    yield from _alert_warnings(plan)
    if not host.is_daemon_running():
        yield "No cron daemon is running. Start one (systemctl start cron), or `bylgja scheduler`."


def _alert_warnings(plan: CronPlan) -> Iterator[str]:
    workspace, timetable = plan.current.workspace, plan.current.timetable
    files = (
        config_file(workspace, n) for n in source_names(workspace) if n not in timetable.retired
    )
    lists = {file: read_notify_lists(file) for file in files}
    for file, each in lists.items():
        yield from map(str, notify_problems(workspace, file, each))
    if destinations(workspace) or timetable.mailto:
        return
    advice = f"Set {SETTING} in {workspace.env_file}, or defaults.mailto"
    if timetable.summary:
        yield f"The summary has nowhere to go. {advice} in schedule.yaml."
    if not any(each.ping_url for each in timetable.schedules.values()):
        alerts = "Alerts"
        if any(each.recipients for each in lists.values()):
            unheard = (file.stem for file, each in lists.items() if not each.names())
            alerts = f"Alerts about {', '.join(('this machine', *unheard))}"
        yield f"{alerts} have nowhere to go. {advice} or a ping_url in schedule.yaml."


def _only_in_shell(workspace: Workspace) -> list[str]:
    files = [config_file(workspace, name) for name in source_names(workspace)]
    used: set[str] = set()
    for file in (workspace.schedule_file, *files):
        with suppress(ConfigError):
            text = repr(read_config(file).document) if file in files else read_text(file)
            used.update(re.findall(r"\$\{(\w+)", text))
    saved = read_env_file(workspace.env_file)
    return sorted(
        name
        for name, value in workspace.variables.items()
        if (name in used or _READ_BY_CRAWLS.fullmatch(name))
        and name not in _SET_BY_CRON_FILE
        and value != saved.get(name, "")
    )
