"""Reads the page of one `follow` level: its links or items, and the request that each leads to."""

from collections.abc import Collection

from bylgja.config.source import Follow, Listing
from bylgja.config.source.placeholders import PLACEHOLDER, names_in, texts_in
from bylgja.extract.document import Scope
from bylgja.extract.fields.fieldset import FieldSet, or_default
from bylgja.extract.jsondata import JsonPath, storable
from bylgja.extract.links import Links, LinkTemplate, link_text
from bylgja.extract.listing.boxes import Box, JsonBoxes, MarkupBoxes
from bylgja.extract.templates import TemplateError
from bylgja.model.extraction import RequestInputs
from bylgja.model.records import Values, is_filled


class Level:
    """`known` names the placeholders that have values. Any other names a key of a JSON item.

    Raises RuleError.
    """

    def __init__(self, level: Follow, known: Collection[str], defaults: Values) -> None:
        self.fields = FieldSet(level.fields, defaults)
        self.is_json = level.is_json
        self.is_html = bool(level.selectors) and not level.is_json
        self._level = level
        self._defaults = defaults
        finder = Listing(
            level.link_selector, item_selector=level.item_selector, items_path=level.items_path
        )
        has_selector = level.link_selector or level.item_selector
        self._markup_boxes = MarkupBoxes(finder) if has_selector else None
        self.json_boxes = JsonBoxes(finder, "follow")
        self._link = JsonPath(level.link_path) if level.link_path else None
        self._template = None
        if level.link_template and not set(names_in(level.link_template)) <= set(known):
            self._template = LinkTemplate(level.link_template, known)
        lone = filter(None, map(PLACEHOLDER.fullmatch, texts_in([level.json, level.form])))
        self._body_keys = [m[1] for m in lone if m[1] not in known and m[1].isidentifier()]
        used = [each for each in level.fields if each.name in level.placeholders]
        self._needed = [each.name for each in used if not each.optional]
        self._used = [each.name for each in used]
        self._inherited = level.placeholders
        # A value that is read only to be sent back is often a token, which ends with the session.
        self.may_expire = any(name.startswith("_") for name in level.placeholders) or bool(
            used and not level.has_items
        )

    def boxes(self, scope: Scope, links: Links, is_first_page: bool) -> list[Box]:
        """Return the level's links or items, or else the whole page. Raises ParseError."""
        if self._markup_boxes:
            return self._markup_boxes.find(scope, links)
        if self._level.items_path or isinstance(scope.data, list):
            return self.json_boxes.find(scope, links, is_first_page)
        return [Box(scope)]

    def inputs(self, box: Box, fields: Values, above: Values, links: Links) -> RequestInputs:
        """Return what fills in the request that the box leads to. Raises TemplateError.

        `fields` are all the values read so far, and `above` the inputs of the page's own request.
        """
        values = {**{name: fields[name] for name in self._inherited if name in fields}, **above}
        for name in self._used:
            values[name] = or_default(fields.get(name), self._defaults.get(name))
            if name in self._needed and not is_filled(values[name]):
                raise TemplateError(f"the field '{name}', which the next request needs, is empty")
        item = box.scope.data
        for key in self._body_keys:
            if not (isinstance(item, dict) and key in item):
                raise TemplateError(f"{{{key}}} is neither a field nor a key of the JSON")
            values[key] = storable(item[key])
        document = box.scope.document
        if self._template:
            if (link := self._template.fill(item)) is None:
                raise TemplateError("link_template names neither a field nor a key of the JSON")
            return RequestInputs(values, document.base_url, link)
        if self._level.link_template:
            return RequestInputs(values, document.base_url, self._level.link_template)
        if self._link is None:
            return RequestInputs(values, box.link or document.url)
        if url := links.to_page(link_text(self._link.search(item))):
            return RequestInputs(values, url)
        raise TemplateError(f"link_path {self._link.path!r} finds no link")
