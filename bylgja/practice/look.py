"""How the practice site looks, which a workspace remembers."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from bylgja.system.files import replacing

LAST_DAY = 365


@dataclass(frozen=True, slots=True)
class Look:
    day: int = 1
    is_redesigned: bool = False

    def __str__(self) -> str:
        return f"day {self.day}, in its {'new' if self.is_redesigned else 'first'} design"

    def to_json(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def from_json(cls, text: bytes) -> "Look":
        """Raises ValueError."""
        match json.loads(text):
            case {"day": int(day), "is_redesigned": bool(is_redesigned)} if 1 <= day <= LAST_DAY:
                return cls(day, is_redesigned)
        raise ValueError("not a look")


def read_look(file: Path) -> Look:
    """The first look, if none has been chosen or the file is damaged."""
    try:
        return Look.from_json(file.read_bytes())
    except (OSError, ValueError):
        return Look()


def write_look(file: Path, look: Look) -> None:
    with replacing(file) as stream:
        stream.write(look.to_json())
