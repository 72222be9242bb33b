"""What `install-cron` would write, and whether that is what is installed. Writes nothing."""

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
from bylgja.cron.cronfile import Setup, essence_of, options_of, render_cron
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
        """Those that shape the file's text, by flag."""
        values = {"--user": self.user, "--log-dir": self.log_dir}
        return {flag: str(value) for flag, value in values.items() if value}

    @property
    def flags(self) -> tuple[str, ...]:
        return tuple(word for pair in self.given.items() for word in pair)

    def over(self, earlier: Mapping[str, str]) -> "CronOptions":
        """These options, and those of an earlier install where none is given."""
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
    """Raises ConfigError if any schedule is broken, for its line would be missing."""
    current = Current(workspace)
    timetable = current.timetable
    if timetable.errors:
        raise ConfigError(timetable.errors)
    user = options.user or timetable.user or owner_name(workspace.home)
    if not (user and re.fullmatch(r"\w[\w.@$-]*", user)):
        whose = repr(user) if user else f"The owner of {workspace.home}"
        raise UsageError(f"{whose} is not a user that cron can run as. Name one with --user.")
    log_dir = options.log_dir or (
        workspace.log_dir if workspace.setting("BYLGJA_LOG_DIR") else LOG_DIR
    )
    # TZ moves the zone of this process, but not that of the daemon.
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
    """The file's state, and the options that it was judged by: those given, else its own."""
    text = read_own_file(options.file, workspace.home)
    if text is None:
        return "missing", options
    options = options.over(options_of(text))
    is_same = essence_of(plan_cron(workspace, options).text) == essence_of(text)
    return "current" if is_same and is_acceptable(options.file) else "out_of_date", options


def installed_state(workspace: Workspace) -> tuple[CronState | None, str]:
    """Of the file that `install-cron` last wrote, with the command that writes it again.

    The state is None if it wrote none, or removed it.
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
    """For a user to copy. It names everything, since sudo keeps neither PATH nor variables."""
    target = ("--target", str(options.target)) if options.target else ()
    words = ("--home", str(workspace.home), "install-cron", *options.flags, *target, *more)
    return shlex.join(("sudo", *program(), *words))


def _python_path() -> str | None:
    """Libraries that this process finds through PYTHONPATH, cron's must find too."""
    folders = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return os.pathsep.join(str(Path(folder).absolute()) for folder in folders) or None
