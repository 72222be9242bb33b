"""What would keep an installed cron file from doing what its owner expects."""

import re
from collections.abc import Iterator
from contextlib import suppress

from bylgja.config.catalog import config_file, source_names
from bylgja.config.envfile import read_env_file
from bylgja.config.schedule.host_zone import host_zone, system_zone
from bylgja.config.textfile import read_text
from bylgja.config.workspace import Workspace
from bylgja.cron.accounts import find_account
from bylgja.cron.host import is_daemon_running
from bylgja.cron.plan import CronPlan
from bylgja.model.errors import ConfigError
from bylgja.notify.destinations import SETTING, destinations
from bylgja.schedule.checks import timetable_problems

_CARRIED = ("BYLGJA_HOME", "BYLGJA_LOG_DIR")  # by the cron file itself
_READ_BY_CRAWLS = re.compile(r"BYLGJA_\w+|(?i:(https?|all|no)_proxy)|REQUESTS_CA_BUNDLE")


def cron_warnings(plan: CronPlan) -> Iterator[str]:
    workspace, timetable = plan.current.workspace, plan.current.timetable
    yield from map(str, timetable_problems(workspace, timetable))
    for name, problems in timetable.unreadable_configs.items():
        yield f"{problems[0]} If {name} has a schedule of its own, that cannot run."
    if not any(schedule.enabled for schedule in timetable.schedules.values()):
        yield f"No schedule is enabled. Write one in {workspace.schedule_file}."
    if not find_account(plan.setup.user):
        yield f"There is no user {plan.setup.user!r} here, and cron ignores a file that names one."
    if names := _only_in_shell(workspace):
        yield f"Cron will not see this shell's {', '.join(names)}. Use {workspace.env_file}."
    if plan.setup.zone is None:
        yield (
            f"TZ is {host_zone(workspace)} here, but the system's zone is {system_zone()}. "
            "Schedules that name no zone follow TZ. Set defaults.timezone to be sure."
        )
    has_ping = any(each.ping_url for each in timetable.schedules.values())
    if not (destinations(workspace) or timetable.mailto or has_ping):
        yield (
            f"Alerts have nowhere to go. Set {SETTING} in {workspace.env_file}, "
            "or defaults.mailto or a ping_url in schedule.yaml."
        )
    if not is_daemon_running():
        yield "No cron daemon is running. Start one (systemctl start cron), or `bylgja scheduler`."


def _only_in_shell(workspace: Workspace) -> list[str]:
    files = [config_file(workspace, name) for name in source_names(workspace)]
    used: set[str] = set()
    for file in (workspace.schedule_file, *files):
        with suppress(ConfigError):
            used.update(re.findall(r"\$\{(\w+)", read_text(file)))
    saved = read_env_file(workspace.env_file)
    return sorted(
        name
        for name, value in workspace.variables.items()
        if (name in used or _READ_BY_CRAWLS.fullmatch(name))
        and name not in _CARRIED
        and value != saved.get(name, "")
    )
