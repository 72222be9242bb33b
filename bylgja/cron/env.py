"""Keeps cron's log folder in the workspace's `.env`, so that manual runs log there too."""

import re
from pathlib import Path

from bylgja.config.envfile import read_env_file
from bylgja.config.textfile import read_text
from bylgja.config.workspace import Workspace
from bylgja.system.files import replacing

_COMMENT = "# Set by install-cron, so that manual runs log where cron's do."
_OWN_LINES = re.compile(rf"^{re.escape(_COMMENT)}\nBYLGJA_LOG_DIR=.*\n?", re.MULTILINE)


def record_log_dir(workspace: Workspace, log_dir: Path) -> bool:
    """Returns False if the user has set another folder there, which then stays."""
    file = workspace.env_file
    if file.is_dir():
        return False
    text = read_text(file) if file.exists() else ""
    saved = Workspace(workspace.home, read_env_file(file))
    if saved.setting("BYLGJA_LOG_DIR") and saved.log_dir == log_dir:
        return True
    if saved.setting("BYLGJA_LOG_DIR") and not _OWN_LINES.search(text):
        return False
    rest = _OWN_LINES.sub("", text)
    gap = "\n" if rest and not rest.endswith("\n") else ""
    _save(file, f"{rest}{gap}{_COMMENT}\nBYLGJA_LOG_DIR='{log_dir}'\n")
    return True


def forget_log_dir(workspace: Workspace) -> None:
    file = workspace.env_file
    if file.is_file() and _OWN_LINES.search(text := read_text(file)):
        _save(file, _OWN_LINES.sub("", text))


def _save(file: Path, text: str) -> None:
    # Cron's user must be able to read a new file, whatever root's umask is.
    with replacing(file, None if file.exists() else 0o644) as opened:
        opened.write(text.encode())
