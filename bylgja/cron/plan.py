"""Works out what `install-cron` would write, and compares it with the installed file."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from bylgja.config.schedule.host_zone import host_zone, system_zone
from bylgja.config.workspace import Workspace
from bylgja.cron.cronfile import Setup, comparable_lines, options_of, render_cron
from bylgja.cron.host import is_acceptable, owner_name, program, read_own_file
from bylgja.model.errors import ConfigError, UsageError
from bylgja.schedule.state import Current
from bylgja.store.store import open_store

CronState = Literal["current", "out_of_date", "missing"]

CRON_FILE = Path("/etc/cron.d/bylgja")
LOG_DIR = Path("/var/log/scrapers")
TARGET_NOTE, OPTIONS_NOTE = "cron_file", "cron_options"


@dataclass(frozen=True, slots=True)
class CronOptions:
    user: str | None = None
    target: Path | None = None
    log_dir: Path | None = None

    @property
    def file(self) -> Path:
        return self.target or CRON_FILE

    @property
    def given(self) -> dict[str, str]:
        """The options that affect the file's text, by flag."""
        values = {"--user": self.user, "--log-dir": self.log_dir}
        return {flag: str(value) for flag, value in values.items() if value}

    @property
    def flags(self) -> tuple[str, ...]:
        return tuple(word for pair in self.given.items() for word in pair)

    def over(self, earlier: Mapping[str, str]) -> "CronOptions":
        """Return these options, with any that are missing taken from an earlier install."""
        given = {**earlier, **self.given}
        log_dir = Path(given["--log-dir"]) if "--log-dir" in given else None
        return replace(self, user=given.get("--user"), log_dir=log_dir)


@dataclass(frozen=True, slots=True)
class CronPlan:
    current: Current
    setup: Setup
    log_dir: Path
    text: str


def plan_cron(workspace: Workspace, options: CronOptions) -> CronPlan:
    """Raise ConfigError if any schedule is broken, because its line would be missing."""
    current = Current(workspace)
    timetable = current.timetable
    if errors := [each for each in timetable.errors if each not in timetable.summary_errors]:
        raise ConfigError(errors)
    user = options.user or timetable.user or owner_name(workspace.home)
    if not (user and re.fullmatch(r"\w[\w.@$-]*", user)):
        whose = repr(user) if user else f"The owner of {workspace.home}"
        raise UsageError(f"{whose} is not a user that cron can run as. Name one with --user.")
    log_dir = options.log_dir or (
        workspace.log_dir if workspace.setting("BYLGJA_LOG_DIR") else LOG_DIR
    )
    # TZ changes the zone of this process, but not that of the daemon.
    zone = host_zone(workspace)
    is_daemons_zone = zone == system_zone()
    variables = {
        "MAILTO": None if timetable.mailto is None else timetable.mailto.replace(" ", ""),
        "BYLGJA_LOG_DIR": str(log_dir),
        "TZ": None if is_daemons_zone else zone,
        "PYTHONPATH": _python_path(),
    }
    setup = Setup(
        home=workspace.home.resolve(),
        program=program(),
        user=user,
        zone=zone if is_daemons_zone else None,
        variables={name: value for name, value in variables.items() if value is not None},
        options=options.flags,
    )
    return CronPlan(current, setup, log_dir, render_cron(setup, timetable.schedules.values()))


def check_cron(workspace: Workspace, options: CronOptions) -> tuple[CronState, CronOptions]:
    """Return the file's state and the options used: those given, else those in the file."""
    text = read_own_file(options.file, workspace.home)
    if text is None:
        return "missing", options
    options = options.over(options_of(text))
    is_same = comparable_lines(plan_cron(workspace, options).text) == comparable_lines(text)
    return "current" if is_same and is_acceptable(options.file) else "out_of_date", options


def installed_state(workspace: Workspace) -> tuple[CronState | None, str]:
    """Return the state of the file that install-cron last wrote, and the command to rewrite it.

    The state is None if no file was installed, or if it was uninstalled.
    """
    with open_store(workspace, create=False) as store:
        target, flags = store.claims.note(TARGET_NOTE), store.claims.note(OPTIONS_NOTE)
    options, state = CronOptions(), None
    if target:
        options = CronOptions(target=None if Path(target) == CRON_FILE else Path(target))
        options = options.over(json.loads(flags or "{}"))
        try:
            state = check_cron(workspace, options)[0]
        except (UsageError, OSError):
            state = "out_of_date"
    return state, install_command(workspace, options)


def install_command(workspace: Workspace, options: CronOptions, *more: str) -> str:
    """Return a command to copy. It is spelled out, because sudo drops PATH and variables."""
    target = ("--target", str(options.target)) if options.target else ()
    words = ("--home", str(workspace.home), "install-cron", *options.flags, *target, *more)
    return shlex.join(("sudo", *program(), *words))


def _python_path() -> str | None:
    """Return PYTHONPATH with absolute paths, so that cron's runs find the same libraries."""
    folders = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return os.pathsep.join(str(Path(folder).absolute()) for folder in folders) or None
