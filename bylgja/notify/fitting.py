"""Shortens a message to a service's size limit, keeping the cause and the next step first."""

from collections.abc import Callable

CUT_NOTE = "… All of it: bylgja alerts list"
_NEXT_STEP = "Next: "
_SHORTEST_PART = 40  # Less of a line than this would say nothing.
_ROOM_FOR_NOTE = 300  # In a text message, the next step is worth more than the note.


def fit_body(body: str, limit: int, size_of: Callable[[str], int]) -> str:
    """Return the body, or as much of it as has a size of at most `limit`.

    Paragraphs are separated by blank lines. Each one's heading and next step are kept ahead of any
    paragraph's evidence.
    """
    if size_of(body) <= limit:
        return body
    paragraphs = [_next_step_first(each.split("\n")) for each in body.split("\n\n")]
    has_room = limit >= _ROOM_FOR_NOTE
    if not has_room and len(paragraphs) == 1 and any(map(_is_next_step, paragraphs[0][1:])):
        del paragraphs[0][0]  # The title says the same as the only heading.
    lines = [(number, line) for each in paragraphs for number, line in enumerate(each)]
    ranked = sorted(
        range(len(lines)), key=lambda at: lines[at][0] > 0 and not _is_next_step(lines[at][1])
    )
    kept: dict[int, str] = {}
    room = limit - (size_of(f"\n{CUT_NOTE}") if has_room else 0)
    for at in ranked:
        line = lines[at][1]
        if (size := size_of(f"{line}\n.")) > room:
            # Half a command could be run by mistake, so it is shown only if nothing else fits.
            if not kept or (room >= _SHORTEST_PART and not _is_next_step(line)):
                kept[at] = fit_line(line, room - size_of(".\n."), size_of)
            break
        kept[at], room = line, room - size
    return "\n".join([*(kept[at] for at in sorted(kept)), *([CUT_NOTE] if has_room else [])])


def fit_line(line: str, limit: int, size_of: Callable[[str], int]) -> str:
    """Return the line, or its start and an ellipsis, with a size of at most `limit`."""
    if size_of(line) <= limit:
        return line
    line = line[:limit]
    while line and size_of(f"{line}…") > limit:
        line = line[:-1]
    return f"{line}…"


def _next_step_first(lines: list[str]) -> list[str]:
    return [lines[0], *sorted(lines[1:], key=lambda line: not _is_next_step(line))]


def _is_next_step(line: str) -> bool:
    return line.lstrip().startswith(_NEXT_STEP)
