"""Parses XML into a tree whose tags have no namespaces, and repairs common mistakes."""

import re
import sys
from html.entities import html5

from lxml import etree

from bylgja.extract.errors import ParseError
from bylgja.extract.html.limits import check_xml_size
from bylgja.extract.html.tree import Element

_BEFORE_ROOT = re.compile(r"<!--.*?(?:-->|\Z)|<!ENTITY|<(?P<root>[A-Za-z_][\w.:-]*)", re.S)
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_MISTAKE = re.compile(
    r"""<!\[CDATA\[.*?(?:\]\]>|\Z) | <!--.*?(?:-->|\Z)
      | (?P<references>(?:&\#(?:[0-9]++|[xX][0-9a-fA-F]++);)++)
      | &(?!(?:amp|lt|gt|quot|apos);)(?P<entity>[A-Za-z0-9]+;)?""",
    re.S | re.X,
)
_PREFIX = re.compile(r"<([A-Za-z_][\w.-]*+):")
_MAX_REPAIRED_PREFIXES = 50


def parse_xml(text: str) -> Element:
    """Return the root element. Raises ParseError."""
    check_xml_size(text)
    name, markup = _from_root(text)
    try:
        root = _parse(markup)
    except etree.XMLSyntaxError:
        # lxml's own recovery would corrupt every URL that follows a bare `&`.
        try:
            root = _parse(_repair(markup, name))
        except etree.XMLSyntaxError as error:
            raise ParseError(f"the XML is broken or cut short: {error.msg}") from None
    _drop_namespaces(root)
    return root


def _from_root(text: str) -> tuple[str, str]:
    """Return the root's name and the text from there on, so that no DTD reaches the parser."""
    for match in _BEFORE_ROOT.finditer(text):
        if match[0] == "<!ENTITY":
            raise ParseError("the XML declares entities, which are refused: they can fill memory")
        if name := match["root"]:
            if name.lower() == "html":
                raise ParseError("an HTML page came where XML was expected")
            return name, text[match.start() :]
    raise ParseError("the page is not XML")


def _parse(markup: str) -> Element:
    parser = etree.XMLParser(
        encoding="utf-8", resolve_entities=False, huge_tree=True, remove_comments=True
    )
    return etree.fromstring(markup.encode(errors="replace"), parser)


def _repair(markup: str, root_name: str) -> str:
    body, end_tag, _ = markup.rpartition(f"</{root_name}>")
    markup = _MISTAKE.sub(
        _repair_ampersand, _CONTROL.sub(_without_control, body + end_tag or markup)
    )
    root_tag = markup.partition(">")[0]
    prefixes = list(dict.fromkeys(_PREFIX.findall(markup)))[:_MAX_REPAIRED_PREFIXES]
    missing = "".join(f' xmlns:{p}="urn:{p}"' for p in prefixes if f"xmlns:{p}=" not in root_tag)
    return f"<{root_name}{missing}{markup[len(root_name) + 1 :]}"


def _repair_ampersand(match: re.Match[str]) -> str:
    if match[0].startswith("<"):
        return match[0]
    if match["references"]:
        return _repair_references(match["references"])
    if characters := html5.get(match["entity"] or ""):
        return "".join(f"&#{ord(character)};" for character in characters)
    return "&amp;" + match[0][1:]


def _repair_references(references: str) -> str:
    """Rewrite a run such as `&#11;&#xD83D;&#xDE00;` with only the characters that XML allows."""
    text = "".join(map(_character, references[2:-1].lower().split(";&#")))
    paired = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return "".join(f"&#{ord(character)};" for character in _CONTROL.sub(_without_control, paired))


def _character(number: str) -> str:
    digits = number.lstrip("x0")[:9] or "0"  # nine digits are past Unicode already
    code = int(digits, 16 if number.startswith("x") else 10)
    return chr(code) if code <= sys.maxunicode else "\ufffd"


def _without_control(control: re.Match[str]) -> str:
    """A vertical tab or a form feed stands between words, so it becomes a space."""
    return " " if control[0] in "\v\f" else ""


def _drop_namespaces(root: Element) -> None:
    """`dc:creator` becomes `creator`, but `media:title` beside a `title` becomes `media-title`."""
    own_namespace = etree.QName(root).namespace
    for parent in root.iter(etree.Element):
        if not len(parent):
            continue
        children = [(child, etree.QName(child)) for child in parent.iterchildren(etree.Element)]
        taken = {name.localname for child, name in children if not child.prefix}
        for child, name in children:
            clashes = child.prefix and name.namespace != own_namespace and name.localname in taken
            child.tag = f"{child.prefix}-{name.localname}" if clashes else name.localname
    root.tag = etree.QName(root).localname
