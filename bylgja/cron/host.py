"""The machine that cron runs on: its daemon, the files that it accepts, and cron's user."""

import os
import pwd
import stat
import struct
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from bylgja.cron.cronfile import workspace_of
from bylgja.model.errors import UsageError
from bylgja.system.files import replacing

_MODE = 0o644
_DAEMONS = ("cron", "crond")
Account = pwd.struct_passwd

_ACL_ENTRY = struct.Struct("<HHI")  # tag, permissions, id: Linux's layout after a 4-byte version
_ACL_VERSION = struct.pack("<I", 2)
_OWNER, _NAMED_USER, _GROUP, _MASK, _OTHERS = 0x01, 0x02, 0x04, 0x10, 0x20
_NO_ID = 0xFFFFFFFF


def program() -> tuple[str, ...]:
    """Return the command that runs this copy of bylgja, however this process was started."""
    python = Path(sys.executable)
    with suppress(OSError):
        if python.with_name("python").samefile(python):
            python = python.with_name("python")
    root = Path(__file__).resolve().parents[2]
    if (root / "crawler.py").is_file() and (root / "pyproject.toml").is_file():
        return str(python), str(root / "crawler.py")
    return str(python), "-P", "-m", "bylgja"


def is_daemon_running() -> bool:
    for file in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            if file.read_text(errors="replace").strip() in _DAEMONS:
                return True
    return False


def read_own_file(path: Path, home: Path) -> str | None:
    """Return the file's text, or None if it is missing or empty.

    Raise UsageError if bylgja did not write it for the workspace `home`.
    """
    if not path.exists():
        return None
    if not path.is_file():
        raise UsageError(f"{path} is not a file. Name a file with --target.")
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        text = file.read(10_000_000)
    owner = workspace_of(text)
    if text and owner is None:
        raise UsageError(
            f"{path} was not written by bylgja, so it stays as it is. "
            "Move it away, or name another file with --target."
        )
    if owner and owner.resolve() != home.resolve():
        raise UsageError(
            f"{path} belongs to another workspace, {owner}. Name another file with --target, "
            "or remove it first: run install-cron --uninstall there."
        )
    return text or None


def is_acceptable(path: Path) -> bool:
    """Check the owner and mode. Cron ignores a file that is not root's or that others can write."""
    status = path.stat()
    is_owned_well = status.st_uid == 0 or (os.geteuid() != 0 and not is_live(path))
    return is_owned_well and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def is_live(path: Path) -> bool:
    """Return whether this machine's daemon reads the file."""
    return path.parent.resolve() == Path("/etc/cron.d").resolve()


def write_system_file(path: Path, text: str) -> bool:
    """Replace the file atomically, unless it is up to date. Return whether it was written."""
    seconds = int(time.time())
    if path.exists():
        if path.read_bytes() == text.encode() and is_acceptable(path):
            return False
        # Cron reloads a file only if its modification time, in whole seconds, has changed.
        seconds = max(seconds, int(path.stat().st_mtime) + 1)
    with replacing(path, _MODE) as file:
        file.write(text.encode())
        file.flush()
        if os.geteuid() == 0:
            os.fchown(file.fileno(), 0, 0)
        os.utime(file.fileno(), (seconds, seconds))
    return True


def find_account(name: str) -> Account | None:
    try:
        return pwd.getpwnam(name)
    except (KeyError, ValueError):
        return None


def owner_name(folder: Path) -> str | None:
    try:
        return pwd.getpwuid(folder.stat().st_uid).pw_name
    except KeyError:
        return None


def can_act_as(account: Account) -> bool:
    return os.geteuid() in (0, account.pw_uid)


def failure_as(
    account: Account, command: Sequence[str], variables: Mapping[str, str]
) -> str | None:
    """Run a command as cron would. If it fails, return the last line of its error output."""
    is_root = os.geteuid() == 0
    try:
        result = subprocess.run(
            ["/bin/sh", "-c", '"$@"', "sh", *command],
            user=account.pw_uid if is_root else None,
            group=account.pw_gid if is_root else None,
            extra_groups=os.getgrouplist(account.pw_name, account.pw_gid) if is_root else None,
            env={"PATH": "/usr/bin:/bin", "HOME": account.pw_dir, **variables},
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            check=False,
        )
    except OSError as error:
        return str(error)
    if result.returncode == 0:
        return None
    return result.stderr.strip().rpartition("\n")[2] or f"exit code {result.returncode}"


def can_access(account: Account, path: Path, mode: str) -> bool:
    """Test `mode`, `r` or `w`. For a path that does not exist yet, test its folder instead."""
    while not os.path.lexists(path):
        path = path.parent
    test = f'test -{mode} "$1" && {{ test ! -d "$1" || test -x "$1"; }}'
    return failure_as(account, ["/bin/sh", "-c", test, "sh", str(path)], {}) is None


def hand_over(folder: Path, account: Account, also_uid: int) -> None:
    """Make `account` the owner of a folder and its contents, and keep it open to `also_uid`.

    This needs root. Two ordinary users may have no group in common, so access control lists are
    used.
    """
    for descriptor in _descriptors(folder):
        # If the file system has no owners or ACLs, the later access check reports it.
        with suppress(OSError):
            if also_uid not in (0, account.pw_uid):
                _grant_access(descriptor, {account.pw_uid, also_uid})
            os.fchown(descriptor, account.pw_uid, account.pw_gid)


def _descriptors(folder: Path) -> Iterator[int]:
    """Open everything in `folder` but links, through which root could give away any file."""
    for _, _, names, inside in os.fwalk(folder):
        yield inside
        for name in names:
            try:
                descriptor = os.open(
                    name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=inside
                )
            except OSError:
                continue
            try:
                status = os.fstat(descriptor)
                if stat.S_ISREG(status.st_mode) and status.st_nlink == 1:
                    yield descriptor
            finally:
                os.close(descriptor)


def _grant_access(descriptor: int, users: set[int]) -> None:
    mode = os.fstat(descriptor).st_mode
    rights = 0o7 if stat.S_ISDIR(mode) else 0o6
    for kind in ("access", "default") if stat.S_ISDIR(mode) else ("access",):
        attribute = f"system.posix_acl_{kind}"
        entries = {
            (tag, _NO_ID): mode >> shift & 0o7
            for tag, shift in ((_OWNER, 6), (_GROUP, 3), (_OTHERS, 0))
        }
        with suppress(OSError):  # it has no ACL yet
            present = _ACL_ENTRY.iter_unpack(os.getxattr(descriptor, attribute)[4:])
            entries = {(tag, uid): allowed for tag, allowed, uid in present}
        entries |= {(_NAMED_USER, uid): rights for uid in users} | {(_MASK, _NO_ID): rights}
        packed = (_ACL_ENTRY.pack(tag, entries[tag, uid], uid) for tag, uid in sorted(entries))
        os.setxattr(descriptor, attribute, _ACL_VERSION + b"".join(packed))
