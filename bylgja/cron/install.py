"""Installs and removes the cron file, with its folders, its logrotate file and its log setting."""

import grp
import json
import os
import re
import shlex
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bylgja.config.catalog import config_file, source_names
from bylgja.config.inheritance import bases_of
from bylgja.config.textfile import read_text, save_text
from bylgja.config.workspace import Workspace, read_env_file
from bylgja.cron import host
from bylgja.cron.cronfile import has_line_for, render_logrotate
from bylgja.cron.host import Account, is_live, read_own_file, write_system_file
from bylgja.cron.plan import (
    LOG_DIR,
    OPTIONS_NOTE,
    TARGET_NOTE,
    CronOptions,
    CronPlan,
    install_command,
    plan_cron,
)
from bylgja.cron.warnings import cron_warnings
from bylgja.model.errors import BylgjaError, ConfigError, UsageError
from bylgja.model.schedules import Schedule
from bylgja.schedule.state import start_counting, stop_counting
from bylgja.store.store import open_store
from bylgja.system.files import make_folder

LOGROTATE_FILE = Path("/etc/logrotate.d/bylgja")
_LOG_NAME = re.compile(r".+\.log([.-][0-9]+)?(\.gz)?")
_ENV_COMMENT = "# Set by install-cron, so that manual runs log where cron's do."
_OWN_ENV_LINES = re.compile(rf"^{re.escape(_ENV_COMMENT)}\nBYLGJA_LOG_DIR=.*\n?", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Installed:
    user: str
    log_dir: Path
    has_changed: bool
    schedules: tuple[Schedule, ...]  # the enabled ones
    warnings: tuple[str, ...]


def install_cron(workspace: Workspace, options: CronOptions) -> Installed:
    """Install the cron file. If this raises, the installed file is unchanged."""
    plan = plan_cron(workspace, options)
    _check_target(plan, options)
    _require_rights(workspace, options)
    account = host.find_account(plan.setup.user)
    if not account:
        raise UsageError(
            f"There is no user {plan.setup.user!r}, and cron ignores a file that names one. "
            "Create it, or name another with --user or defaults.user."
        )
    warnings = [*cron_warnings(plan), *_prepare_account(plan, account, is_live(options.file))]
    if not options.target:
        warnings += _set_up_logs(plan, account)
    schedules = plan.current.timetable.schedules.values()
    with open_store(workspace) as store, store.transaction():
        marks = [start_counting(workspace, store, schedule) for schedule in schedules]
        noted = Path(store.claims.note(TARGET_NOTE) or options.file)
        # Writing a copy elsewhere must not make bylgja forget the file that cron reads.
        if is_live(options.file) or not (is_live(noted) and noted.exists()):
            store.claims.set_note(TARGET_NOTE, str(options.file))
            store.claims.set_note(OPTIONS_NOTE, json.dumps(options.given))
        has_changed = write_system_file(options.file, plan.text)
    for schedule, mark in zip(schedules, marks, strict=True):
        plan.current.cache_idle(schedule, mark)
    enabled = tuple(schedule for schedule in schedules if schedule.enabled)
    return Installed(account.pw_name, plan.log_dir, has_changed, enabled, tuple(warnings))


def uninstall_cron(workspace: Workspace, options: CronOptions) -> list[Path]:
    """Return the files that were removed. Logs and data are kept."""
    files = [options.file] if options.target else [options.file, LOGROTATE_FILE]
    if read_own_file(options.file, workspace.home) is None:
        return []
    _require_rights(workspace, options, "--uninstall")
    own = [file for file in files if _is_own(file, workspace)]
    for file in own:
        file.unlink()
    if not options.target:
        forget_log_dir(workspace)
    with open_store(workspace, create=False) as store:
        # If another file was installed since, the watermarks belong to that one.
        if store.is_writable and store.claims.note(TARGET_NOTE) == str(options.file):
            store.claims.set_note(TARGET_NOTE, "")
            for name in store.claims.marks():
                stop_counting(workspace, store, name)
    return own


def _check_target(plan: CronPlan, options: CronOptions) -> None:
    file = options.file
    if file.parent.name == "cron.d" and not re.fullmatch(r"[A-Za-z0-9_-]+", file.name):
        raise UsageError(f"Cron ignores {file}. Name it with letters, digits, _ and - only.")
    if not options.target and not file.parent.is_dir():
        raise BylgjaError(f"There is no {file.parent}. Install cron, or run `bylgja scheduler`.")
    installed = read_own_file(file, plan.setup.home) or ""
    timetable = plan.current.timetable
    for name, problems in timetable.unreadable_configs.items():
        if has_line_for(installed, name) and name not in timetable.schedules:
            raise ConfigError(problems)


def _require_rights(workspace: Workspace, options: CronOptions, *more: str) -> None:
    folder = next(each for each in options.file.parents if each.exists())
    if os.geteuid() != 0 and (is_live(options.file) or not os.access(folder, os.W_OK)):
        command = install_command(workspace, options, *more)
        raise BylgjaError(f"Only root can change {options.file}. Run:\n  {command}")


def _is_own(file: Path, workspace: Workspace) -> bool:
    try:
        return read_own_file(file, workspace.home) is not None
    except UsageError:
        return False


def _prepare_account(plan: CronPlan, account: Account, is_strict: bool) -> list[str]:
    """Give the user its folders, and check that it can run bylgja and use its files.

    A failed check is an error if `is_strict`. Otherwise it is returned as a warning, because the
    file may be meant for a container or another machine.
    """
    user = account.pw_name
    if not host.can_act_as(account):
        _prepare_folders(plan, account, is_strict)
        return [f"Only root can check that {user} can run bylgja and write its data and logs."]
    faults = []
    command = (*plan.setup.program, "--version")
    if failure := host.failure_as(account, command, plan.setup.variables):
        faults.append(
            f"{user} cannot run {shlex.join(plan.setup.program)} ({failure}). Install bylgja and "
            "its Python where that user can read them, or name another with --user."
        )
    if not (faults and is_strict):
        _prepare_folders(plan, account, is_strict)
        faults += _access_faults(plan, account)
    if faults and is_strict:
        raise BylgjaError("\n".join(faults))
    return faults


def _prepare_folders(plan: CronPlan, account: Account, is_for_this_cron: bool) -> None:
    workspace = plan.current.workspace
    try:
        make_folder(plan.log_dir)
    except PermissionError:
        raise BylgjaError(
            f"Cannot make {plan.log_dir}. Run this with sudo, or name a folder with --log-dir."
        ) from None
    make_folder(workspace.data_dir)
    if os.geteuid() != 0:
        return
    owner_uid = workspace.home.stat().st_uid
    # A folder that other programs use too, such as /var/log itself, keeps its owner.
    is_public = plan.log_dir.stat().st_mode & stat.S_ISVTX or plan.log_dir == LOG_DIR.parent
    has_only_logs = all(_LOG_NAME.fullmatch(file.name) for file in plan.log_dir.iterdir())
    if plan.log_dir == LOG_DIR or (has_only_logs and not is_public):
        host.hand_over(plan.log_dir, account, owner_uid)
    if is_for_this_cron and account.pw_uid != 0:
        host.hand_over(workspace.data_dir, account, owner_uid)


def _access_faults(plan: CronPlan, account: Account) -> Iterator[str]:
    workspace, user = plan.current.workspace, account.pw_name
    written = [workspace.data_dir, plan.log_dir]
    if "://" not in workspace.database:
        written += [Path(workspace.database).parent, Path(workspace.database)]
    for path in dict.fromkeys(written):
        if not host.can_access(account, path, "w"):
            yield (
                f"{user} cannot write {path}. Give it to that user, and let the user enter the "
                "folders above it; or name another with --user."
            )
    files = [config_file(workspace, name) for name in source_names(workspace)]
    configs = (*files, *(base for file in files for base in bases_of(file)))
    for path in (workspace.configs_dir, workspace.schedule_file, workspace.env_file, *configs):
        if path.exists() and not host.can_access(account, path, "r"):
            yield f"{user} cannot read {path}. Change its owner or mode, or name another user."
            break


def _set_up_logs(plan: CronPlan, account: Account) -> Iterator[str]:
    """Set up log rotation, and make manual runs log to the same folder. Yield warnings."""
    workspace = plan.current.workspace
    try:
        group = grp.getgrgid(account.pw_gid).gr_name
    except KeyError:
        group = str(account.pw_gid)
    text = render_logrotate(plan.setup.home, plan.log_dir, account.pw_name, group)
    try:
        read_own_file(LOGROTATE_FILE, workspace.home)
    except UsageError:
        yield f"{LOGROTATE_FILE} is not this workspace's and stays, so the logs are not rotated."
    else:
        write_system_file(LOGROTATE_FILE, text)
    if not record_log_dir(workspace, plan.log_dir):
        yield f"Manual runs log elsewhere than cron's: {workspace.env_file} sets BYLGJA_LOG_DIR."


def record_log_dir(workspace: Workspace, log_dir: Path) -> bool:
    """Save the log folder in `.env`. If the user has set another there, keep it; return False."""
    file = workspace.env_file
    if file.is_dir():
        return False
    text = read_text(file) if file.exists() else ""
    saved = Workspace(workspace.home, read_env_file(file))
    if saved.setting("BYLGJA_LOG_DIR") and saved.log_dir == log_dir:
        return True
    if saved.setting("BYLGJA_LOG_DIR") and not _OWN_ENV_LINES.search(text):
        return False
    rest = _OWN_ENV_LINES.sub("", text)
    gap = "\n" if rest and not rest.endswith("\n") else ""
    # Cron's user must be able to read a new file, whatever root's umask is.
    save_text(file, f"{rest}{gap}{_ENV_COMMENT}\nBYLGJA_LOG_DIR='{log_dir}'\n", 0o644)
    return True


def forget_log_dir(workspace: Workspace) -> None:
    file = workspace.env_file
    if file.is_file() and _OWN_ENV_LINES.search(text := read_text(file)):
        save_text(file, _OWN_ENV_LINES.sub("", text))
