import json
import subprocess
import sys

import pytest

from bylgja.extract.checks import problems
from tests.extract.pages import URL, source
from tests.support.home import ROOT


@pytest.mark.parametrize(
    ("field", "key", "words"),
    [
        ({"selector": "h1["}, "selector", "not a valid CSS selector"),
        ({"selector": ["h1", "p:shiny"]}, "selector[1]", ":shiny"),
        ({"selector": "//h1"}, "selector", "looks like an XPath"),
        ({"selector": "p::before"}, "selector", "::text"),
        ({"selector": "svg|a"}, "selector", "prefix"),
        ({"xpath": "//a["}, "xpath", "not a valid XPath"),
        ({"xpath": "//a[@x and ends-with(@href, ']')]"}, "xpath", "function"),
        ({"xpath": "//a[contains(@href)]"}, "xpath", "arguments"),
        ({"xpath": "//item/dc:creator"}, "xpath", "without their prefix"),
        ({"selector": "p", "pattern": "(a"}, "pattern", "regular expression"),
        ({"path": "$.a"}, "path", "no $ in front"),
        ({"path": "a[?lenght(b)]"}, "path", "Did you mean 'length'"),
        ({"path": "join(a)"}, "path", "2 argument"),
        ({"path": "Product..name", "retrieve": "jsonld"}, "path", "Product.offers.price"),
        ({"expression": "titel.upper()"}, "expression", "Did you mean 'title'"),
        ({"expression": "it + 1"}, "expression", "from itself"),
        ({"expression": "title or null"}, "expression", "Write None"),
        ({"selector": "p", "stage": "return value.trim()"}, "stage", ".trim()"),
        ({"selector": "p", "date_format": "DD/MM/YYYY"}, "date_format", "%d/%m/%Y"),
        ({"selector": "p", "date_format": "%Y %Y"}, "date_format", "not a date format"),
        ({"selector": "p", "language": "xx"}, "language", "en-GB"),
    ],
)
def test_a_wrong_field_is_named_with_its_key_and_a_way_out(field, key, words):
    (problem,) = problems(source(fields={"title": {"selector": "h1"}, "it": field}))
    assert (problem.file.name, problem.where) == ("shop.json", f"fields.it.{key}")
    assert words in problem.message


def test_every_fault_is_reported_at_once():
    paging = {"next_selector": "[", "next_path": "[", "cursor_path": "["}
    found = problems(
        source(
            sources=[
                {"url": URL, "match": "[", "pagination": paging, "follow": [{"link_selector": "["}]}
            ],
            listing={
                "probe_selector": "[",
                "link_template": "/p/1",
                "fields": {"early": {"expression": "a"}},
            },
            fields={"a": {"expression": "b"}, "b": {"expression": "a"}},
            batch_fields={
                "selector": "tr",
                "key_selector": "[",
                "value_selector": "td",
                "mapping": {},
            },
            request={"encoding": "klingon", "login": {"url": URL, "success_selector": "["}},
        )
    )
    assert [problem.where for problem in found] == [
        "sources[0].match",
        *(f"sources[0].pagination.{key}" for key in paging),
        "sources[0].follow[0].link_selector",
        "listing.probe_selector",
        "listing.link_template",
        "listing.fields.early.expression",
        "fields",
        "batch_fields.key_selector",
        "request.encoding",
        "request.login.success_selector",
    ]
    assert "a -> b -> a" in found[8].message


def test_a_plain_config_with_iso_dates_loads_no_slow_library():
    script = """
import json, sys
from tests.extract.pages import value
assert value("<p>2027-03-04", "p", type="date") == "2027-03-04"
print(json.dumps(list(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True, cwd=ROOT)
    assert not {"dateparser", "price_parser", "jmespath", "simpleeval"} & set(
        json.loads(done.stdout)
    )
