"""Remembers the answers to a run's further requests, so that none is made twice."""

import pickle
from collections import OrderedDict
from collections.abc import Hashable
from hashlib import blake2b
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Generic, TypeVar

from bylgja.extract.further.pages import Answer, Need
from bylgja.store.scratch import ScratchMap
from bylgja.system.files import make_folder

T = TypeVar("T")

_SPOOLED_BYTES = 1_000_000
_MOST_REUSED_BYTES = 16_000_000
_FEWEST_REUSED = 4  # However large they are, or a few big look-up tables would evict each other.


class Recent(Generic[T]):
    """Keeps the values that were used last, up to a total size, but never fewer than `fewest`."""

    def __init__(self, most_bytes: int, fewest: int) -> None:
        self._free_bytes, self._fewest = most_bytes, fewest
        self._values: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()

    def get(self, key: Hashable) -> T | None:
        if key not in self._values:
            return None
        self._values.move_to_end(key)
        return self._values[key][0]

    def add(self, key: Hashable, value: T, size_bytes: int) -> None:
        """Add a value under a key that is not there yet."""
        size_bytes += 1000  # for the objects around the data
        self._values[key] = value, size_bytes
        self._free_bytes -= size_bytes
        while self._free_bytes < 0 and len(self._values) > self._fewest:
            self._free_bytes += self._values.popitem(last=False)[1][1]


class AnswerCache:
    """Answers go to a temporary file that has no name, and vanishes with the process.

    Memory holds only those that were asked for again, such as a look-up table. The methods
    raise OSError if the disk is full.
    """

    def __init__(self, folder: Path) -> None:
        make_folder(folder)
        self._file = SpooledTemporaryFile(_SPOOLED_BYTES, dir=str(folder))  # noqa: SIM115
        self._places = ScratchMap()
        self._reused: Recent[Answer] = Recent(_MOST_REUSED_BYTES, _FEWEST_REUSED)

    def add(self, wanted: Need, answer: Answer) -> None:
        self._places[_name(wanted)] = self._file.seek(0, 2)
        pickle.dump(answer, self._file)

    def get(self, wanted: Need) -> Answer | None:
        name = _name(wanted)
        if reused := self._reused.get(name):
            return reused
        if (start := self._places.get(name)) is None:
            return None
        self._file.seek(start)
        answer: Answer = pickle.load(self._file)
        self._reused.add(name, answer, self._file.tell() - start)
        return answer

    def close(self) -> None:
        self._file.close()


def _name(wanted: Need) -> str:
    request = wanted.request
    sent = request.method, request.url, request.body, request.headers
    text = ascii((wanted.page, *sent, request.from_public))
    return blake2b(text.encode(), digest_size=16).hexdigest()
