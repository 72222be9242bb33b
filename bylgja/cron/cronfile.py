"""The text of the cron file and of the logrotate file."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from bylgja.config.schedule.cron import parse_cron
from bylgja.config.schedule.host_zone import plain_name
from bylgja.model.errors import UsageError
from bylgja.model.schedules import Cron, Schedule
from bylgja.model.text import one_line, shorten
from bylgja.schedule.due import WATCHDOG_MINUTES
from bylgja.schedule.words import what_in_words, when_in_words

SIGNATURE = "# Written by bylgja install-cron, which replaces any edits made here."
_WORKSPACE = "# Workspace: "
_OPTIONS = "# Options: "
_LONGEST_LINE_BYTES = 990  # at 999, cron ignores the whole file
_HOURS_OF_CLOCK_CHANGES = frozenset((22, 23, 0, 1, 2, 3))


@dataclass(frozen=True, slots=True)
class Setup:
    """All that the cron file depends on besides the schedules."""

    home: Path
    program: tuple[str, ...]
    user: str
    zone: str | None  # the daemon's, if that is certain
    variables: Mapping[str, str] = field(default_factory=dict)
    options: tuple[str, ...] = ()  # that install-cron was given


def render_cron(setup: Setup, schedules: Iterable[Schedule]) -> str:
    """Raises UsageError for a path or value that cron cannot carry."""
    lines = [SIGNATURE, f"{_WORKSPACE}{setup.home}"]
    if setup.options:
        lines.append(f"{_OPTIONS}{shlex.join(setup.options)}")
    lines += ["# Cron only wakes bylgja, which starts a run if one is due and else exits.", ""]
    lines += [_variable(name, value) for name, value in setup.variables.items()]
    for schedule in schedules:
        if schedule.enabled:
            words = f"{schedule.name}: {when_in_words(schedule)}; {what_in_words(schedule)}"
            lines += ["", *_job(setup, words, wake_fields(schedule, setup.zone), [schedule.name])]
    words = f"Watchdog: every {WATCHDOG_MINUTES} minutes; starts what was missed or has no line"
    lines += ["", *_job(setup, words, f"*/{WATCHDOG_MINUTES} * * * *", [])]
    for line in lines:
        _check_line(line)
    return "\n".join(lines) + "\n"


def wake_fields(schedule: Schedule, host_zone: str | None) -> str:
    """Time fields that wake a daemon in `host_zone` at every occurrence."""
    cron = schedule.timing
    if not isinstance(cron, Cron):
        return "* * * * *"
    if plain_name(schedule.timezone) == host_zone:
        return cron.text
    # Zones differ by whole quarters of an hour.
    offsets = {minute % 15 for minute in cron.minutes}
    if not cron.is_wildcard and _HOURS_OF_CLOCK_CHANGES.intersection(cron.hours):
        offsets.add(0)  # a time that the clock jumps over is due when the jump ends
    minutes = [str(minute) for minute in range(60) if minute % 15 in offsets]
    return f"{'*' if len(minutes) == 60 else ','.join(minutes)} * * * *"


def render_logrotate(home: Path, log_dir: Path, user: str, group: str) -> str:
    """Logs are opened for each line, so rotation needs no signal and no new file."""
    if set(str(log_dir)) & set("\"'*?["):
        raise UsageError(
            f"logrotate cannot name {log_dir}. Choose a --log-dir without quotes, *, ? or [."
        )
    rules = ("weekly", "maxsize 50M", "rotate 8", "compress", "delaycompress", "missingok")
    body = (f"    {rule}" for rule in (f"su {user} {group}", *rules, "notifempty", "nocreate"))
    return "\n".join((SIGNATURE, f"{_WORKSPACE}{home}", f'"{log_dir}/*.log" {{', *body, "}\n"))


def workspace_of(text: str) -> Path | None:
    """The workspace that a file was written for; None if bylgja did not write it."""
    home = _header(text, _WORKSPACE)
    return Path(home) if home and SIGNATURE in text.split("\n") else None


def options_of(text: str) -> dict[str, str]:
    """The options that the file was installed with, by flag."""
    with suppress(ValueError):
        words = shlex.split(_header(text, _OPTIONS) or "")
        return dict(zip(words[::2], words[1::2], strict=True))
    return {}


def essence_of(text: str) -> list[str]:
    """The lines that do not depend on how, or from which shell, `install-cron` was called."""
    return [line for line in text.split("\n") if not line.startswith((_OPTIONS, "PYTHONPATH="))]


def has_line_for(text: str, name: str) -> bool:
    return f" {_wake_words([name])}\n" in text


def _header(text: str, label: str) -> str | None:
    found = (line.removeprefix(label) for line in text.split("\n") if line.startswith(label))
    return next(found, None)


def _wake_words(names: Sequence[str]) -> str:
    if any(name.startswith("-") for name in names):
        return shlex.join(("schedule", "run", "--if-due", "--", *names))
    return shlex.join(("schedule", "run", *names, "--if-due"))


def _job(setup: Setup, comment: str, fields: str, names: Sequence[str]) -> list[str]:
    from crontab import CronTab  # it loads asyncio

    command = f"{shlex.join((*setup.program, '--home', str(setup.home)))} {_wake_words(names)}"
    if "\\" in command:  # cron daemons disagree on what it means
        raise UsageError(f"Cron cannot run a path with a backslash. Rename it in: {command}")
    job = CronTab(user=False, tab="").new(command, user=setup.user)
    # python-crontab respells time fields, and not always to the same effect. It renders the rest.
    rest = job.render().removeprefix(job.slices.render())
    return [f"# {shorten(one_line(comment), 200)}", f"{parse_cron(fields).text}{rest}"]


def _variable(name: str, value: str) -> str:
    is_bare = value and not set(value) & set(" '\"")
    if not is_bare and '"' in value:
        raise UsageError(f'Cron cannot set {name} to {value}. Choose a value without ".')
    return f"{name}={value}" if is_bare else f'{name}="{value}"'


def _check_line(line: str) -> None:
    if one_line(line) != line:
        raise UsageError(f"A cron file cannot hold control characters. Rename the path in {line!r}")
    if len(line.encode()) > _LONGEST_LINE_BYTES:
        raise UsageError(
            f"Cron ignores a file with a line of over {_LONGEST_LINE_BYTES} bytes. "
            f"Use shorter paths in: {shorten(line, 200)}"
        )
