"""Changes one key in the text of a YAML file, and leaves every other character as it is.

Dumping a parsed file would reformat it, and drop the comments that follow a removed key.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from bylgja.config.schedule.yamlfile import compose, read_yaml

_PLAIN = re.compile(r"[A-Za-z_][\w./-]*", re.ASCII)
_KEYWORDS = ("true", "false", "null", "yes", "no", "on", "off", "y", "n")
_COMMENT = re.compile(r"""^( *+)(?:"[^"\n]*"|'[^'\n]*'|[^#\n]|(?<=\S)#)*+(#.*)""", re.MULTILINE)
_SET_ASIDE = "#\ue000"  # a comment marker that no real file contains


def around_flaws(text: str, edit: Callable[[str], str]) -> str:
    """Apply `edit` to YAML in which some entries cannot be parsed. Those are left unchanged."""
    flawed = {row for flaw in read_yaml(text).flaws for row in flaw.rows}
    numbered = enumerate(text.split("\n"))
    rows = (_SET_ASIDE + row if row and number in flawed else row for number, row in numbered)
    return edit("\n".join(rows)).replace(_SET_ASIDE, "")


def without_entry(text: str, rows: range, *, keeps_a_copy: bool) -> str:
    """Take out the rows of an entry that cannot be parsed, or else turn them into comments."""
    lines = text.split("\n")
    for row in reversed(rows):
        if lines[row].strip()[:1] not in ("", "#"):
            lines[row : row + 1] = [f"# {lines[row]}"] if keeps_a_copy else []
    return "\n".join(lines)


def set_yaml(text: str, path: Sequence[str], value: object) -> str:
    """Set the key at `path`, and create any missing mappings above it."""
    text = text if text.endswith("\n") or not text else f"{text}\n"
    node, key = compose(text), None
    for depth, name in enumerate(path):
        if not isinstance(node, MappingNode):
            return _fill(text, key, node, _nested(path[depth:], value))
        if not (pair := _pair(node, name)):
            return _append(text, node, name, _nested(path[depth + 1 :], value))
        key, node = pair
    assert key is not None and node is not None
    return _replace(text, key, node, value)


def remove_yaml(text: str, path: Sequence[str]) -> str:
    """Remove the key at `path`, if it is there. Its comments stay, on lines of their own."""
    node = compose(text)
    for name in path:
        if not isinstance(node, MappingNode) or not (pair := _pair(node, name)):
            return text
        parent, (key, node) = node, pair
    assert node is not None
    start, end = key.start_mark.index, _end(key, node, text)
    if parent.flow_style:
        comma = re.compile(r"\s*, *").match(text, end)
        before = text[:start] if comma else re.sub(r", *\Z", "", text[:start])
        return before + text[comma.end() if comma else end :]
    start, end = text.rfind("\n", 0, start) + 1, _next_line(text, end)
    return text[:start] + _comments_in(text[start:end]) + text[end:]


def with_source_renamed(text: str, old: str, new: str) -> tuple[str, list[str]]:
    """Return the text with a source renamed, and the names of the schedules that name it."""
    names: list[str] = []

    def rename(text: str) -> str:
        spans = set()
        for name, schedule in _members(dict(_members(compose(text))).get("schedules")):
            for key, value in _members(schedule):
                nodes = value.value if isinstance(value, SequenceNode) else [value]
                for node in nodes if key in ("source", "workflow") else ():
                    if isinstance(node, ScalarNode) and node.value.strip() == old:
                        names.append(name)
                        spans.add((node.start_mark.index, node.end_mark.index))
        for start, end in sorted(spans, reverse=True):
            # What stands before the name, such as an anchor or a quote, is kept.
            before, _, after = text[start:end].rpartition(old)
            text = text[:start] + before + (new if after else _flow(new)) + after + text[end:]
        return text

    return around_flaws(text, rename), list(dict.fromkeys(names))


def _members(node: Node | None) -> Iterator[tuple[str, Node]]:
    """Yield the keys and values of a mapping, with those that it takes from others by `<<`."""
    for key, value in node.value if isinstance(node, MappingNode) else ():
        if key.value != "<<":
            yield str(key.value), value
            continue
        for merged in value.value if isinstance(value, SequenceNode) else [value]:
            yield from _members(merged) if merged is not node else ()


def _pair(node: MappingNode, name: str) -> tuple[Node, Node] | None:
    return next(((key, value) for key, value in node.value if key.value == name), None)


def _nested(path: Sequence[str], value: object) -> object:
    return {path[0]: _nested(path[1:], value)} if path else value


def _is_alias(key: Node, node: Node) -> bool:
    """An alias shares its node, and so its position, with its anchor."""
    return bool(node.start_mark.index < key.start_mark.index)


def _after_colon(key: Node, text: str) -> int:
    return text.index(":", key.end_mark.index) + 1


def _end(key: Node, node: Node, text: str) -> int:
    """Return the position just after the value's last character."""
    if _is_alias(key, node):
        alias = re.compile(r"\*[^\s,}\]]+").search(text, key.end_mark.index)
        return alias.end() if alias else _after_colon(key, text)
    if isinstance(node, MappingNode) and not node.flow_style:
        return _end(node.value[-1][0], node.value[-1][1], text)
    if _is_block_list(node):
        return _end(key, node.value[-1], text)
    if isinstance(node, ScalarNode) and not node.value and not node.style:
        return _after_colon(key, text)
    return len(text[: node.end_mark.index].rstrip())


def _is_block_list(node: Node) -> bool:
    return isinstance(node, SequenceNode) and not node.flow_style


def _next_line(text: str, position: int) -> int:
    return text.find("\n", position) + 1 or len(text)


def _comments_in(lines: str) -> str:
    return "".join(f"{indent}{comment}\n" for indent, comment in _COMMENT.findall(lines))


def _replace(text: str, key: Node, node: Node, value: object) -> str:
    start = _after_colon(key, text)
    if not _is_alias(key, node) and _is_block_list(node):
        first, last = _next_line(text, start), _next_line(text, _end(key, node, text))
        comments = _comments_in(text[first:last])
        return f"{text[:start]} {_flow(value)}{text[start:first]}{comments}{text[last:]}"
    if not _is_alias(key, node) and node.value:
        return text[: node.start_mark.index] + _flow(value) + text[_end(key, node, text) :]
    return f"{text[:start]} {_flow(value)}{text[_end(key, node, text) :]}"


def _fill(text: str, key: Node | None, node: Node | None, mapping: object) -> str:
    """Put a mapping in an empty file, or in the place of a value that is not a mapping."""
    if key is None or node is None:
        return text + _block(mapping, 0)
    if node.value:
        return _replace(text, key, node, mapping)
    end = _next_line(text, _after_colon(key, text))
    return text[:end] + _block(mapping, key.start_mark.column + 2) + text[end:]


def _append(text: str, node: MappingNode, name: str, value: object) -> str:
    if not node.value:
        return text[: node.start_mark.index] + _flow({name: value}) + text[node.end_mark.index :]
    last_key, last_value = node.value[-1]
    end = _end(last_key, last_value, text)
    if node.flow_style:
        return f"{text[:end]}, {_flow(name)}: {_flow(value)}{text[end:]}"
    end = _next_line(text, end)
    return text[:end] + _block({name: value}, last_key.start_mark.column) + text[end:]


def _block(mapping: object, indent: int) -> str:
    assert isinstance(mapping, dict)
    return "".join(
        f"{' ' * indent}{_flow(name)}:"
        + (f"\n{_block(value, indent + 2)}" if isinstance(value, dict) else f" {_flow(value)}\n")
        for name, value in mapping.items()
    )


def _flow(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(k)}: {_flow(each)}" for k, each in value.items()) + "}"
    if isinstance(value, str) and _PLAIN.fullmatch(value) and value.lower() not in _KEYWORDS:
        return value
    text = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in text)
