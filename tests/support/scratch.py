"""Where tests keep their files."""

import os
import shutil

_IN_MEMORY = "/dev/shm"
_ROOM_BYTES = 4 * 2**30


def in_memory():
    """A folder in memory, if one has room and may hold programs. A busy disk is slow to sync."""
    is_usable = (
        os.access(_IN_MEMORY, os.W_OK)
        and shutil.disk_usage(_IN_MEMORY).free > _ROOM_BYTES
        and not os.statvfs(_IN_MEMORY).f_flag & os.ST_NOEXEC
    )
    return _IN_MEMORY if is_usable else None
