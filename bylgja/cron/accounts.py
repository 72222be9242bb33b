"""The user that cron runs as: what it can do, and giving it the folders that it must write."""

import os
import pwd
import stat
import struct
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

Account = pwd.struct_passwd

_ACL_ENTRY = struct.Struct("<HHI")  # tag, permissions, id: Linux's layout after a 4-byte version
_ACL_VERSION = struct.pack("<I", 2)
_OWNER, _NAMED_USER, _GROUP, _MASK, _OTHERS = 0x01, 0x02, 0x04, 0x10, 0x20
_NO_ID = 0xFFFFFFFF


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
    """Run a command as cron would. Returns its last words if it fails."""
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
    """`mode` is `r` or `w`. A path that does not exist yet is judged by its folder."""
    while not os.path.lexists(path):
        path = path.parent
    test = f'test -{mode} "$1" && {{ test ! -d "$1" || test -x "$1"; }}'
    return failure_as(account, ["/bin/sh", "-c", test, "sh", str(path)], {}) is None


def hand_over(folder: Path, account: Account, also_uid: int) -> None:
    """Make `account` the owner of a folder and all in it, and keep it open to `also_uid`.

    Only root can. Two ordinary users need share no group, so they get access control lists.
    """
    for descriptor in _descriptors(folder):
        # A file system may have neither owners nor lists. The check of access then says so.
        with suppress(OSError):
            if also_uid not in (0, account.pw_uid):
                _admit(descriptor, {account.pw_uid, also_uid})
            os.fchown(descriptor, account.pw_uid, account.pw_gid)


def _descriptors(folder: Path) -> Iterator[int]:
    """Links are left alone: through one, a user could have root give away any file."""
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


def _admit(descriptor: int, users: set[int]) -> None:
    mode = os.fstat(descriptor).st_mode
    rights = 0o7 if stat.S_ISDIR(mode) else 0o6
    for kind in ("access", "default") if stat.S_ISDIR(mode) else ("access",):
        attribute = f"system.posix_acl_{kind}"
        entries = {
            (tag, _NO_ID): mode >> shift & 0o7
            for tag, shift in ((_OWNER, 6), (_GROUP, 3), (_OTHERS, 0))
        }
        with suppress(OSError):  # it has no list yet
            present = _ACL_ENTRY.iter_unpack(os.getxattr(descriptor, attribute)[4:])
            entries = {(tag, uid): allowed for tag, allowed, uid in present}
        entries |= {(_NAMED_USER, uid): rights for uid in users} | {(_MASK, _NO_ID): rights}
        packed = (_ACL_ENTRY.pack(tag, entries[tag, uid], uid) for tag, uid in sorted(entries))
        os.setxattr(descriptor, attribute, _ACL_VERSION + b"".join(packed))
