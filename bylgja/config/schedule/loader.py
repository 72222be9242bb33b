"""Loads a workspace's schedules. An error disables only the schedules it affects."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bylgja.config.catalog import config_file, source_names, unknown_source
from bylgja.config.inheritance import read_config
from bylgja.config.keypath import KeyPath, spell
from bylgja.config.schedule.host_zone import host_zone
from bylgja.config.schedule.keys import (
    WHEN_KEYS,
    CheckedSettings,
    Settings,
    check_keys,
    check_schedule,
    names_of,
    reading_fault,
    to_schedule,
)
from bylgja.config.schedule.times import parse_cron
from bylgja.config.textfile import read_text
from bylgja.config.workspace import Workspace
from bylgja.model.errors import ConfigError, NotFoundError, Problem, did_you_mean, errors_in
from bylgja.model.schedules import Schedule

if TYPE_CHECKING:
    from bylgja.config.schedule.yamlfile import ParsedYaml

_SECTIONS = ("defaults", "verticals", "summary", "schedules")
_RUN_KINDS = ("full_crawl", "incremental")
_NAME = re.compile(r"\w[\w .&+-]{0,119}")


@dataclass
class Timetable:
    schedules: dict[str, Schedule] = field(default_factory=dict)  # those without errors
    paths: dict[str, KeyPath] = field(default_factory=dict)  # the place of each in its file
    broken: dict[str, list[Problem]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)  # all errors and warnings
    unreadable_configs: dict[str, list[Problem]] = field(default_factory=dict)
    retired: set[str] = field(default_factory=set)  # sources
    user: str | None = None
    mailto: str | None = None
    summary: Schedule | None = None  # when the summary is sent
    summary_errors: list[Problem] = field(default_factory=list)  # these stop no schedule

    @property
    def errors(self) -> list[Problem]:
        return errors_in(self.problems)

    def only_retired(self, schedule: Schedule) -> tuple[str, ...]:
        """Return the sources that the schedule names, if all are retired. It is then disabled."""
        named = schedule.sources or tuple(filter(None, [schedule.workflow]))
        return named if self.retired.issuperset(named) else ()

    def find(self, name: str) -> Schedule:
        """Raise ConfigError if the schedule is broken, and NotFoundError if there is none."""
        if name in self.schedules:
            return self.schedules[name]
        if problems := self.broken.get(name) or self.unreadable_configs.get(name):
            raise ConfigError(problems)
        names = [*self.schedules, *self.broken]
        advice = did_you_mean(name, names) or " `bylgja schedule list` shows them all."
        lines = (f"There is no schedule {name!r}.{advice}", *map(str, self.errors))
        raise NotFoundError("\n".join(lines))


def load_timetable(workspace: Workspace, yaml_text: str | None = None) -> Timetable:
    """Read all schedules, and never raise. `yaml_text` replaces schedule.yaml, to try an edit."""
    timetable = Timetable()
    file = workspace.schedule_file
    if yaml_text is not None or file.exists() or file.is_symlink():
        add_yaml(timetable, workspace, file, yaml_text)
    for name in source_names(workspace):
        add_block(timetable, config_file(workspace, name))
    for name, schedule in timetable.schedules.items():
        if timetable.only_retired(schedule):
            timetable.schedules[name] = replace(schedule, enabled=False)
    return timetable


def add_yaml(
    timetable: Timetable, workspace: Workspace, file: Path, text: str | None = None
) -> None:
    from bylgja.config.schedule.yamlfile import read_yaml

    try:
        document = read_yaml(read_text(file) if text is None else text)
    except ConfigError as error:
        timetable.problems += error.problems
    else:
        _YamlFile(timetable, workspace, file, document).add_all()


def add_block(timetable: Timetable, file: Path, folder: Path | None = None) -> None:
    """Add the schedule in a config's `schedule` block, if it has one."""
    name = file.stem
    try:
        config = read_config(file, folder)
    except ConfigError as error:
        timetable.unreadable_configs[name] = list(error.problems)
        return
    if config.document.get("retired") is True:
        timetable.retired.add(name)
    written = config.document.get("schedule")
    if not isinstance(written, dict):  # the config's own schema refuses any other type
        return
    # A block that only sets `priority` is not a schedule.
    is_schedule = any(written.get(key) for key in (*WHEN_KEYS, "at", "day", "enabled"))
    checked = (check_schedule if is_schedule else check_keys)(written, "block")
    problems = [
        config.located(Problem(file, spell(at, "schedule"), text))
        for at, text in checked.faults.items()
    ]
    settings = {"enabled": False, "source": name, **checked.settings}
    if is_schedule and name in timetable.paths:
        message = f"is not used: schedule.yaml has a schedule named {name!r} too. Rename that one."
        problems.append(Problem(file, "schedule", message, is_warning=not settings["enabled"]))
    elif problems:
        timetable.broken.setdefault(name, list(problems))
        timetable.paths.setdefault(name, ("schedule",))
    elif is_schedule:
        timetable.schedules[name] = to_schedule(name, file, settings)
        timetable.paths[name] = ("schedule",)
        if "enabled" not in checked.settings:
            message = f'is not enabled. Add "enabled": true, or run: bylgja schedule enable {name}'
            problems.append(Problem(file, "schedule", message, is_warning=True))
    timetable.problems += problems


class _YamlFile:
    def __init__(
        self, timetable: Timetable, workspace: Workspace, file: Path, document: "ParsedYaml"
    ) -> None:
        self._timetable, self._workspace = timetable, workspace
        self._file, self._document = file, document
        self._sources = set(source_names(workspace))
        self._faults: list[tuple[KeyPath, Problem]] = []

    def add_all(self) -> None:
        for flaw in self._document.flaws:
            self._fault(flaw.path, flaw.message, flaw.line)
        sections = self._mapping(self._document.data, (), _SECTIONS)
        defaults = self._defaults(self._mapping(sections.get("defaults"), ("defaults",)))
        for name, path, written, implied in self._entries(sections):
            checked = check_schedule(written, "block" if implied else "schedule")
            self._add(name, path, checked, defaults, implied)
        self._add_summary(sections.get("summary"), defaults["timezone"])
        for path, problem in self._faults:
            if path[:1] == ("summary",):
                self._timetable.summary_errors.append(problem)
            if (unread := _name_at(path)) and unread not in self._timetable.paths:
                self._timetable.broken.setdefault(unread, []).append(problem)

    def _add_summary(self, written: object, timezone: str) -> None:
        if written is None:
            return
        path, text = ("summary",), written.strip() if isinstance(written, str) else ""
        if len(text.split()) != 5 and not text.startswith("@"):
            self._fault(path, 'must be a cron expression in quotes, such as "0 8 * * *" for 08:00.')
        elif faults := reading_fault("summary", parse_cron, text):
            self._fault(path, faults[path])
        elif not any(_invalidates_schedule(at, path, {"enabled": True}) for at, _ in self._faults):
            self._timetable.summary = Schedule("summary", self._file, parse_cron(text), timezone)

    def _defaults(self, written: Mapping[str, Any]) -> Settings:
        checked = check_keys(written, "defaults")
        for path, message in checked.faults.items():
            self._fault(("defaults", *path), message)
        valid = {
            key: each for key, each in checked.settings.items() if (key,) not in checked.faults
        }
        self._timetable.user = valid.pop("user", None)
        self._timetable.mailto = valid.pop("mailto", None)
        return {"timezone": host_zone(self._workspace), **valid}

    def _entries(self, sections: Settings) -> Iterator[tuple[str, KeyPath, object, Settings]]:
        """Yield each schedule's name, path and keys, and the keys that its section implies."""
        for vertical, kinds in self._mapping(sections.get("verticals"), ("verticals",)).items():
            for kind, written in self._mapping(kinds, ("verticals", vertical), _RUN_KINDS).items():
                yield (
                    f"{vertical}-{kind}",
                    ("verticals", vertical, kind),
                    {"cron": written} if isinstance(written, str) else written,
                    {"vertical": vertical, "incremental": kind == "incremental"},
                )
        for name, written in self._mapping(sections.get("schedules"), ("schedules",)).items():
            yield name, ("schedules", name), written, {}

    def _add(
        self,
        name: str,
        path: KeyPath,
        checked: CheckedSettings,
        defaults: Settings,
        implied: Settings,
    ) -> None:
        own = implied | checked.settings
        if name in self._timetable.paths:
            self._fault(path, f"`verticals` has a schedule named {name!r} too. Rename this one.")
            return
        self._timetable.paths[name] = path
        for inner, message in checked.faults.items():
            self._fault((*path, *inner), message)
        if not _NAME.fullmatch(name):
            self._fault(path, "a name holds up to 120 letters, digits, spaces or _.&+-. Rename it.")
        for key in () if checked.faults else ("source", "workflow"):
            for unknown in (each for each in names_of(own.get(key)) if each not in self._sources):
                self._fault((*path, key), str(unknown_source(self._workspace, unknown)))
        if problems := [each for at, each in self._faults if _invalidates_schedule(at, path, own)]:
            self._timetable.broken[name] = problems
        else:
            self._timetable.schedules[name] = to_schedule(name, self._file, defaults | own)

    def _mapping(self, value: object, path: KeyPath, keys: tuple[str, ...] = ()) -> Settings:
        """Return `value` if it is a mapping. If `keys` are given, report and drop all others."""
        if not isinstance(value, dict):
            if value is not None:
                example = keys[-1] if keys else "NAME"
                self._fault(path, f"must hold keys, each on its own line, as in `{example}: …`.")
            return {}
        for key in value if keys else ():
            if key not in keys:
                advice = did_you_mean(key[:100], keys) or f" The keys here are: {', '.join(keys)}."
                self._fault((*path, key), f"unknown key.{advice}")
        return {key: each for key, each in value.items() if not keys or key in keys}

    def _fault(self, path: KeyPath, message: str, line: int | None = None) -> None:
        where = f"line {line or self._document.line_of(path)}"
        problem = Problem(self._file, f"{where}: {spell(path)}" if path else where, message)
        self._faults.append((path, problem))
        self._timetable.problems.append(problem)


def _invalidates_schedule(fault: KeyPath, schedule: KeyPath, own: Settings) -> bool:
    """Return whether the error is in the schedule, or in a default zone or switch it uses."""
    if fault and _resembles(fault[0], "defaults"):
        relied_on = [key for key in ("timezone", "enabled") if key not in own]
        return any(len(fault) == 1 or _resembles(fault[1], key) for key in relied_on)
    return fault[: len(schedule)] == schedule


def _resembles(written: str | int, key: str) -> bool:
    is_short_for_it = key == "timezone" and str(written).lower() in ("tz", "zone")
    return is_short_for_it or bool(did_you_mean(str(written)[:100], [key]))


def _name_at(path: KeyPath) -> str | None:
    if path[:1] == ("schedules",) and len(path) > 1:
        return str(path[1])
    return f"{path[1]}-{path[2]}" if path[:1] == ("verticals",) and len(path) > 2 else None
