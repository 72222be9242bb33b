"""Rewrites sloppy HTML with every end tag where release 1.0.0 put it.

libxml2 reads tags as HTML5 does, but nests them by older rules. The rewritten tags carry
`DISGUISE`, so that libxml2 takes them for unknown elements and applies no rule of its own.
"""

import re
from collections import defaultdict

from bylgja.extract.wordset import word_set

DISGUISE = "bylgja-"
MAX_DEPTH = 1000

RAW_TAGS = word_set("iframe noembed noframes script style textarea title xmp")
HEAD_TAGS = word_set("base link meta noscript script style template title")
VOID_TAGS = word_set(
    "area base br col embed frame hr img input keygen link meta param source track wbr"
)
HEADINGS = word_set("h1 h2 h3 h4 h5 h6")
BLOCK_TAGS = HEADINGS | word_set(
    "address article aside blockquote center dd details dialog dir div dl dt fieldset figcaption "
    "figure footer form header hgroup hr li main menu nav ol p pre search section summary table ul"
)
TABLE_PARTS = word_set("caption colgroup tbody td tfoot th thead tr")
_WALLS = word_set("caption object table td template th")
_STRUCTURE = BLOCK_TAGS | TABLE_PARTS | _WALLS | {"button", "select"}
# Sets of tags whose innermost open member is looked up as a single tag's is.
_GROUPS = {
    "#wall": _WALLS,
    "#structure": _STRUCTURE,
    "#item-wall": _STRUCTURE - {"address", "div", "p"},
    "#list-wall": _WALLS | {"ol", "ul"},
    "#p-wall": _WALLS | {"button"},
    "#heading": HEADINGS,
    "#cell": word_set("caption colgroup td th"),
    "#rows": word_set("tbody tfoot thead"),
    "#term": word_set("dd dt"),
}
_GROUPS_OF = {
    tag: tuple(group for group, tags in _GROUPS.items() if tag in tags) for tag in _STRUCTURE
}
# What a start tag ends: pairs of the open element and of what shields it when nested deeper.
_ENDS_CELL = (("#cell", "table"),)
_ENDS = {
    "li": (("li", "#item-wall"),),
    "a": (("a", "#structure"),),
    "button": (("button", "#wall"),),
    "option": (("option", "select"),),
    "optgroup": (("option", "select"), ("optgroup", "select")),
    "tr": (*_ENDS_CELL, ("tr", "table")),
    **dict.fromkeys(("dd", "dt"), (("#term", "#item-wall"),)),
    **dict.fromkeys(("td", "th"), _ENDS_CELL),
    **dict.fromkeys(_GROUPS["#rows"], (*_ENDS_CELL, ("tr", "table"), ("#rows", "table"))),
}
_SHIELD_OF_END = {"li": "#list-wall", "p": "#p-wall", "table": "table", "template": "template"}

_ATTRIBUTES = r"""(?:[^>=]++|=\s*+"[^"]*+"?|=\s*+'[^']*+'?|=)*+"""
# After `<!--`, a script may write `<script>…</script>` without ending itself.
_INNER_SCRIPT = r"<script[\s/>] (?>.*?(?:</script[\s/>]|(?=-->)|\Z))"
_SCRIPT_COMMENTS = rf"""(?: (?>.*?(?=<!--|</script[\s/>]|\Z)) <!(?=--)
    (?: (?>.*?(?=-->|</?script[\s/>]|\Z)) {_INNER_SCRIPT} )*
    (?>.*?(?=-->|</script[\s/>]|\Z)) )*"""
_TOKEN = re.compile(
    rf"""<!--(?:-?>|.*?(?:--!?>|\Z))
       | <[!?][^>]*+>?
       | <(?P<raw>(?P<script>script)|{"|".join(RAW_TAGS)})(?=[\s/>]) {_ATTRIBUTES}
         (?:(?<=/)>|(?(script){_SCRIPT_COMMENTS}).*?(?:</(?P=raw)(?=[\s/>])[^>]*+>?|\Z))
       | <(?P<end>/?)(?P<name>[a-z][^\s/>]*+)(?P<attributes>{_ATTRIBUTES})>?""",
    re.I | re.S | re.X | re.A,
)
_SELF_CLOSED = re.compile(r"""(?:^|[\s"'])/\Z""")


def renest(markup: str) -> str:
    """Return the markup with balanced, disguised tags, at most MAX_DEPTH deep."""
    writer = _Writer()
    position = 0
    for token in _TOKEN.finditer(markup):
        writer.text(markup[position : token.start()])
        position = token.end()
        if not token["name"]:
            writer.parts.append(token[0])
        elif token["end"]:
            writer.end(token["name"].lower())
        else:
            writer.start(token["name"].lower(), token["attributes"])
    writer.text(markup[position:])
    return "".join(writer.parts)


class _Writer:
    def __init__(self) -> None:
        self.parts = ["<html>", "<head>"]
        self._open: list[str] = []
        self._depths: defaultdict[str, list[int]] = defaultdict(list)
        self._overdue: set[int] = set()  # depths of inline elements that ended inside a block
        self._body_at: int | None = None

    def text(self, text: str) -> None:
        if self._body_at is None and not self._open and text.strip() and "<" not in text:
            self._start_body()
        self.parts.append(text)

    def start(self, name: str, attributes: str) -> None:
        if name in ("html", "head", "body"):
            self._start_frame(name, attributes)
            return
        if not self._open and name not in HEAD_TAGS:
            self._start_body()
        self._end_implied_by(name)
        if len(self._open) >= MAX_DEPTH:
            self._close_from(MAX_DEPTH - 1)
        self.parts.append(f"<{DISGUISE}{name}{attributes}>")
        if _SELF_CLOSED.search(attributes[-2:]):
            return
        for key in (name, *_GROUPS_OF.get(name, ())):
            self._depths[key].append(len(self._open))
        self._open.append(name)
        if name in VOID_TAGS:
            self._close_from(len(self._open) - 1)

    def end(self, name: str) -> None:
        if name == "br":
            self.start(name, "")
        elif name == "head" and self._body_at is None:
            self._close_from(0)
        elif name in TABLE_PARTS:
            self._close(name, "table")
        elif name in _STRUCTURE and name != "form":
            self._close("#heading" if name in HEADINGS else name, _SHIELD_OF_END.get(name, "#wall"))
        elif not self._close(name, "#structure") and self._depth(name) > self._depth("#wall"):
            self._overdue.add(self._depth(name))

    def _start_frame(self, name: str, attributes: str) -> None:
        """The first `html` and `body` tags with attributes lend them to the real elements."""
        at = 0 if name == "html" else self._start_body() if name == "body" else None
        if at is not None and self.parts[at] == f"<{name}>":
            self.parts[at] = f"<{name}{attributes.rstrip('/')}>"

    def _start_body(self) -> int:
        if self._body_at is None:
            self._close_from(0)
            self.parts += ["</head>", "<body>"]
            self._body_at = len(self.parts) - 1
        return self._body_at

    def _end_implied_by(self, name: str) -> None:
        for key, shield in _ENDS.get(name, ()):
            self._close(key, shield)
        if name in BLOCK_TAGS:
            self._close("p", "#p-wall")
        if name in HEADINGS and self._open and self._open[-1] in HEADINGS:
            self._close_from(len(self._open) - 1)
        if name in ("td", "th") and self._depth("table") > self._depth("tr"):
            self.start("tr", "")

    def _depth(self, key: str) -> int:
        depths = self._depths.get(key)
        return depths[-1] if depths else -1

    def _close(self, key: str, shield: str) -> bool:
        depth = self._depth(key)
        if depth < 0 or depth < self._depth(shield):
            return False
        self._close_from(depth)
        return True

    def _close_from(self, depth: int) -> None:
        while len(self._open) > depth or len(self._open) - 1 in self._overdue:
            name = self._open.pop()
            self._overdue.discard(len(self._open))
            for key in (name, *_GROUPS_OF.get(name, ())):
                self._depths[key].pop()
            self.parts.append(f"</{DISGUISE}{name}>")
