"""Dates that were worked out from the time of reading, such as `2 weeks ago` or `4 March`."""

from typing import Literal, Self

Direction = Literal["past", "future"]


class Estimate(str):
    """An ISO date or time that may be off by one unit of its text. It is stored as plain text."""

    unit_seconds: int  # 0 if only the year was guessed
    direction: Direction

    def __new__(cls, text: str, unit_seconds: int = 0, direction: Direction = "past") -> Self:
        estimate = super().__new__(cls, text)
        estimate.unit_seconds, estimate.direction = unit_seconds, direction
        return estimate

    @property
    def steady_part(self) -> str:
        """The part that does not depend on when the page was read."""
        return "" if self.unit_seconds else self[4:]
