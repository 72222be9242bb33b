"""Reads a workspace's `.env`."""

import io
import re
from pathlib import Path

from bylgja.config.textfile import read_text
from bylgja.model.errors import ConfigError, Problem

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
_IN_CURLY_QUOTES = re.compile("[“„‘].*[”“’]")


def read_env_file(path: Path) -> dict[str, str]:
    """The variables, with `$` taken literally. Raises ConfigError, which never shows a value."""
    if not path.exists() or path.is_dir():  # some people call their virtual environment `.env`
        return {}
    from dotenv.parser import parse_stream

    variables, problems = {}, []
    for name, value, original, is_unreadable in parse_stream(io.StringIO(read_text(path))):
        if name is None and not is_unreadable:
            continue
        if name is None or value is None or not _NAME.fullmatch(name):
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
