"""Renders the cron file and the logrotate file, and reads back what identifies them.

An installed file is compared as text. python-crontab's parser drops some of the bad lines that make
cron ignore a file, fails on others, and cuts a command at a quoted ` #`.
"""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from bylgja.config.schedule.host_zone import plain_name
from bylgja.config.schedule.times import parse_cron
from bylgja.model.errors import UsageError
from bylgja.model.schedules import Cron, Schedule
from bylgja.model.text import one_line, shorten
from bylgja.schedule.due import WATCHDOG_MINUTES
from bylgja.schedule.status import what_in_words, when_in_words

SIGNATURE = "# Written by bylgja install-cron, which replaces any edits made here."
_WORKSPACE = "# Workspace: "
_OPTIONS = "# Options: "
_LONGEST_LINE_BYTES = 990  # at 999, cron ignores the whole file
_HOURS_OF_CLOCK_CHANGES = frozenset((22, 23, 0, 1, 2, 3))


@dataclass(frozen=True, slots=True)
class Setup:
    """Everything that the cron file depends on, apart from the schedules."""

    home: Path
    program: tuple[str, ...]
    user: str
    zone: str | None  # the daemon's time zone, if it is known
    variables: Mapping[str, str] = field(default_factory=dict)
    options: tuple[str, ...] = ()  # the options that install-cron was given


def render_cron(setup: Setup, schedules: Iterable[Schedule]) -> str:
    """Return the cron file's text. Raise UsageError for a path or value that it cannot hold."""
    import crontab  # it loads asyncio, which most callers of this module do not need

    crontab.SPECIALS_CONVERSION = False  # keep five time fields, and never write @daily
    header = [SIGNATURE, f"{_WORKSPACE}{setup.home}"]
    if setup.options:
        header.append(f"{_OPTIONS}{shlex.join(setup.options)}")
    header += ["# Cron only wakes bylgja, which starts a run if one is due and else exits.", ""]
    tab = crontab.CronTab(user=False, tab="")
    tab.env.update({name: _variable_value(name, text) for name, text in setup.variables.items()})
    for comment, fields, names in _jobs(schedules, setup.zone):
        job = tab.new(_command(setup, names), user=setup.user, pre_comment=True)
        job.comment = shorten(one_line(comment), 200)
        # `setall` would respell the fields, and not always to the same effect: `0 0 1 * 0-6`
        # runs daily, and becomes `0 0 1 * *`, which runs monthly.
        for time_field, text in zip(job.slices, parse_cron(fields).text.split(), strict=True):
            time_field.parts = [text]
        tab.lines.append("")
    # python-crontab passes line breaks through, so they are looked for before it renders.
    for text in (*header, *tab.env.values(), *(job.command for job in tab)):
        if one_line(text) != text:
            raise UsageError(
                f"A cron file cannot hold control characters. Rename the path in {text!r}"
            )
    content = "\n".join((*header, tab.render(errors=True)))
    for line in content.split("\n"):
        if len(line.encode()) > _LONGEST_LINE_BYTES:
            raise UsageError(
                f"Cron ignores a file with a line of over {_LONGEST_LINE_BYTES} bytes. "
                f"Use shorter paths in: {shorten(line, 200)}"
            )
    return content


def wake_fields(schedule: Schedule, host_zone: str | None) -> str:
    """Return time fields that make a daemon in `host_zone` wake bylgja at every occurrence."""
    cron = schedule.timing
    if not isinstance(cron, Cron):
        return "* * * * *"
    if plain_name(schedule.timezone) == host_zone:
        return cron.text
    # Zones differ by whole quarters of an hour.
    offsets = {minute % 15 for minute in cron.minutes}
    if not cron.is_wildcard and _HOURS_OF_CLOCK_CHANGES.intersection(cron.hours):
        offsets.add(0)  # a time that the clock skips is due when the jump ends
    minutes = [str(minute) for minute in range(60) if minute % 15 in offsets]
    return f"{'*' if len(minutes) == 60 else ','.join(minutes)} * * * *"


def render_logrotate(home: Path, log_dir: Path, user: str, group: str) -> str:
    """Return the logrotate file. Logs are opened for each line, so rotation needs no signal."""
    if set(str(log_dir)) & set("\"'*?["):
        raise UsageError(
            f"logrotate cannot name {log_dir}. Choose a --log-dir without quotes, *, ? or [."
        )
    rules = ("weekly", "maxsize 50M", "rotate 8", "compress", "delaycompress", "missingok")
    body = (f"    {rule}" for rule in (f"su {user} {group}", *rules, "notifempty", "nocreate"))
    return "\n".join((SIGNATURE, f"{_WORKSPACE}{home}", f'"{log_dir}/*.log" {{', *body, "}\n"))


def workspace_of(text: str) -> Path | None:
    """Return the workspace that a file was written for, or None if bylgja did not write it."""
    home = _header(text, _WORKSPACE)
    return Path(home) if home and SIGNATURE in text.split("\n") else None


def options_of(text: str) -> dict[str, str]:
    """Return the options that the file was installed with, by flag."""
    with suppress(ValueError):
        words = shlex.split(_header(text, _OPTIONS) or "")
        return dict(zip(words[::2], words[1::2], strict=True))
    return {}


def comparable_lines(text: str) -> list[str]:
    """Return the lines that do not depend on how, or from which shell, install-cron was run."""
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


def _jobs(schedules: Iterable[Schedule], zone: str | None) -> Iterator[tuple[str, str, list[str]]]:
    """Yield each job's comment, its time fields and the names of the schedules that it runs."""
    for schedule in schedules:
        if schedule.enabled:
            comment = f"{schedule.name}: {when_in_words(schedule)}; {what_in_words(schedule)}"
            yield comment, wake_fields(schedule, zone), [schedule.name]
    comment = f"Watchdog: every {WATCHDOG_MINUTES} minutes; starts what was missed or has no line"
    yield comment, f"*/{WATCHDOG_MINUTES} * * * *", []


def _command(setup: Setup, names: Sequence[str]) -> str:
    command = f"{shlex.join((*setup.program, '--home', str(setup.home)))} {_wake_words(names)}"
    if "\\" in command:  # cron daemons disagree on what it means
        raise UsageError(f"Cron cannot run a path with a backslash. Rename it in: {command}")
    return command


def _variable_value(name: str, value: str) -> str:
    """python-crontab quotes a value that is empty or has a space, but not one with a quote."""
    if '"' in value:
        raise UsageError(f'Cron cannot set {name} to {value}. Choose a value without ".')
    return f'"{value}"' if "'" in value and " " not in value else value
