"""Each host's pace, in a small file that every process of the workspace shares."""

import fcntl
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from urllib.parse import unquote

from bylgja.model.errors import StorageError
from bylgja.store.encoding import figures_from
from bylgja.store.sqlite.locks import file_name
from bylgja.system.files import open_shared

_MOST_BYTES = 4096


class PaceFiles:
    """Fills `PaceBook`. Not in the database, where each request would wait for the writer."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[str, Path] = {}

    def hosts(self) -> list[str]:
        return [unquote(file.stem) for file in self._folder.glob("*.json")]

    def update(
        self, host: str, change: Callable[[Mapping[str, float]], Mapping[str, float]]
    ) -> Mapping[str, float]:
        if host not in self._files:
            self._files[host] = self._folder / f"{file_name(host)}.json"
        try:
            # A descriptor for each call, so that the lock also keeps threads apart.
            descriptor = open_shared(self._files[host], os.O_RDWR)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                before = os.read(descriptor, _MOST_BYTES)
                figures = change(figures_from(before))
                # Padded instead of cut, so that one write replaces it.
                after = json.dumps(dict(figures)).encode().ljust(len(before))
                if after != before:
                    os.pwrite(descriptor, after, 0)
                return figures
            finally:
                os.close(descriptor)
        except OSError as error:
            raise StorageError(
                f"Cannot keep the pace in {self._files[host]}: {error.strerror}. "
                "Check its folder's owner and the disk."
            ) from error
