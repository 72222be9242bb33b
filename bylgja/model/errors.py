"""Errors that end a command with a message and an exit code, never a traceback."""

import shlex
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


class BylgjaError(Exception):
    """An error that the user can fix. Its message says where, what value, and what to do."""

    exit_code = 1


class UsageError(BylgjaError):
    """An argument or a setting is wrong."""

    exit_code = 2


class NotFoundError(UsageError):
    """The named source, run, record or schedule does not exist."""


class StorageError(BylgjaError):
    """The database or a folder cannot be read or written."""


class MissingExtraError(BylgjaError):
    def __init__(self, extra: str, purpose: str) -> None:
        # pip can add an extra to an installed package by name. A checkout may not be installed, so
        # it is given by its path.
        root = Path(__file__).resolve().parents[2]
        is_checkout = (root / "pyproject.toml").is_file()
        package = ("-e", f"{root}[{extra}]") if is_checkout else (f"bylgja[{extra}]",)
        command = shlex.join((sys.executable, "-m", "pip", "install", *package))
        super().__init__(f"{purpose} needs the '{extra}' extra. Install it with: {command}")


@dataclass(frozen=True, slots=True)
class Problem:
    """One problem in a file that the user wrote. `where` is a key path, a line, or empty."""

    file: Path
    where: str
    message: str
    is_warning: bool = False

    def __str__(self) -> str:
        return ": ".join(part for part in (str(self.file), self.where, self.message) if part)


def errors_in(problems: Iterable[Problem]) -> list[Problem]:
    """Return the problems that are not warnings."""
    return [problem for problem in problems if not problem.is_warning]


class ConfigError(UsageError):
    """All the problems found in a file, reported together."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__("\n".join(map(str, self.problems)))


def os_error_message(error: OSError) -> str:
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}. Check the path, its owner and the disk."


def did_you_mean(word: str, names: Iterable[str]) -> str:
    """Return " Did you mean …?" with the closest of `names`, or "" if none is close."""
    from difflib import get_close_matches

    by_lower_case = {name.lower(): name for name in names}
    nearest = get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""
