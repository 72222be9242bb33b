"""The workspace: the paths of its files, and its settings from `.env` and the environment."""

import io
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from bylgja import __version__
from bylgja.config.textfile import FENCE_ADVICE, is_code_fence, read_text
from bylgja.model.clock import parse_duration
from bylgja.model.errors import ConfigError, Problem, UsageError

SETTINGS = (
    "BYLGJA_ALERT_URLS",
    "BYLGJA_API_KEY",
    "BYLGJA_BACKUP_DIR",
    "BYLGJA_BACKUP_EVERY",
    "BYLGJA_BROKER",
    "BYLGJA_BROWSER",
    "BYLGJA_DB",
    "BYLGJA_FEED_TOKEN",
    "BYLGJA_HEARTBEAT_URL",
    "BYLGJA_HOME",
    "BYLGJA_LOG_DIR",
    "BYLGJA_MAX_BROWSERS",
    "BYLGJA_MAX_RUNS",
    "BYLGJA_PARALLEL",
    "BYLGJA_PRACTICE_PORT",
    "BYLGJA_USER_AGENT",
)

_MOST_PARALLEL = 256
_SHORTEST_BACKUP_SECONDS = 300  # the time between the watchdog's passes
_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
_IN_CURLY_QUOTES = re.compile("[“„‘].*[”“’]")


@dataclass(frozen=True)
class Workspace:
    home: Path
    variables: Mapping[str, str] = field(repr=False)  # the environment overrides `.env`
    # The practice site's origins while it is being served. `request.public_only` allows them.
    own_origins: tuple[str, ...] = ()

    @classmethod
    def at(cls, home: Path) -> "Workspace":
        home = home.absolute()
        return cls(home, {**read_env_file(home / ".env"), **os.environ})

    @property
    def configs_dir(self) -> Path:
        return self.home / "configs"

    @property
    def tests_dir(self) -> Path:
        return self.configs_dir / "tests"

    @property
    def schedule_file(self) -> Path:
        return self.home / "schedule.yaml"

    @property
    def env_file(self) -> Path:
        return self.home / ".env"

    @property
    def data_dir(self) -> Path:
        return self.home / "data"

    @property
    def database(self) -> str:
        """The absolute path of the SQLite file, or the URL of a database server."""
        value = self.setting("BYLGJA_DB") or "data/bylgja.db"
        return value if "://" in value else str(self._path(value))

    @property
    def log_dir(self) -> Path:
        return self._path(self.setting("BYLGJA_LOG_DIR") or "logs")

    @property
    def backup_dir(self) -> Path | None:
        """The folder for backups, or None for `backups/` beside the database."""
        value = self.setting("BYLGJA_BACKUP_DIR")
        return self._path(value) if value else None

    @property
    def backup_interval(self) -> timedelta | None:
        """The time between the watchdog's backups, or None if it makes none."""
        value = self.setting("BYLGJA_BACKUP_EVERY") or "1d"
        with suppress(ValueError):
            seconds = parse_duration(value)
            if not 0 < seconds < _SHORTEST_BACKUP_SECONDS:
                return timedelta(seconds=seconds) or None
        raise UsageError(
            f"BYLGJA_BACKUP_EVERY is {value!r}; set it to a duration of 5m or more, such as 12h "
            "or 7d, or to 0 for no backups"
        )

    @property
    def parallel(self) -> int:
        return self._limit("BYLGJA_PARALLEL") or 4

    @property
    def max_runs(self) -> int:
        """How many scheduled runs may be at work at once, across all processes."""
        return self._limit("BYLGJA_MAX_RUNS") or self.parallel

    @property
    def max_browsers(self) -> int:
        """How many of those runs may have a browser."""
        return self._limit("BYLGJA_MAX_BROWSERS") or 1

    @property
    def user_agent(self) -> str:
        value = self.setting("BYLGJA_USER_AGENT") or f"bylgja/{__version__}"
        if not (value.isascii() and value.isprintable()):
            raise UsageError(f"BYLGJA_USER_AGENT is {value!r}; use printable ASCII on one line")
        return value

    def setting(self, name: str) -> str | None:
        """Return a variable's value, or None if it is unset or empty."""
        return self.variables.get(name, "").strip() or None

    def _limit(self, name: str) -> int | None:
        if not (value := self.setting(name)):
            return None
        if not (value.isdecimal() and len(value) < 4 and 1 <= int(value) <= _MOST_PARALLEL):
            raise UsageError(
                f"{name} is {value!r}; set it to a whole number from 1 to {_MOST_PARALLEL}"
            )
        return int(value)

    def _path(self, value: str) -> Path:
        return self.home / os.path.expanduser(value)  # noqa: PTH111 - Path's raises on `~nobody`


def find_home(option: Path | None, fallback: Path | None = None) -> Path:
    """Return the workspace's folder: `--home`, else BYLGJA_HOME, else the current folder.

    `fallback` is used in place of a current folder that has no `configs/`.
    """
    named = option or os.environ.get("BYLGJA_HOME")
    if named:
        return Path(named).expanduser()
    here = Path.cwd()
    return fallback if fallback and not (here / "configs").is_dir() else here


def misspelt_settings(workspace: Workspace) -> Iterator[Problem]:
    """Warn of each name in `.env` that is nearly a setting's. Others may be the user's own."""
    from difflib import get_close_matches

    for name in read_env_file(workspace.env_file):
        near = get_close_matches(name.upper(), SETTINGS, n=1, cutoff=0.9)
        if near and name not in SETTINGS:
            message = f"is not a setting. Did you mean '{near[0]}'?"
            yield Problem(workspace.env_file, name, message, is_warning=True)


def read_env_file(path: Path) -> dict[str, str]:
    """Return the variables, with `$` taken literally. A ConfigError never shows a value."""
    if not path.exists() or path.is_dir():  # some people call their virtual environment `.env`
        return {}
    from dotenv.parser import parse_stream

    variables, problems = {}, []
    for name, value, original, is_unreadable in parse_stream(io.StringIO(read_text(path))):
        if name is None and not is_unreadable:
            continue
        if is_code_fence(original.string):
            fault = f"is not NAME=value: {FENCE_ADVICE}"
        elif name is None or value is None or not _VARIABLE_NAME.fullmatch(name):
            fault = "is not NAME=value. Close its quotes, or start a comment with #."
        elif _IN_CURLY_QUOTES.fullmatch(original.string.partition("=")[2].strip()):
            fault = f"the value of {name} is in curly quotes. Use straight ones, or none."
        else:
            variables[name] = value
            continue
        blank_lines = original.string.count("\n") - original.string.lstrip().count("\n")
        problems.append(Problem(path, f"line {original.line + blank_lines}", fault))
    if problems:
        raise ConfigError(problems)
    return variables
