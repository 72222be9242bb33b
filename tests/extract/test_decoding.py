import base64
import codecs

import pytest

from bylgja.extract.decoding import declared_encoding, decode, encoding_named
from tests.extract.pages import item, page, value
from tests.support.needs import corpus


@pytest.mark.parametrize(
    ("body", "content_type", "text"),
    [
        ('<meta charset="GB2312"><p>中文镕😀'.encode("gb18030"), "text/html", "中文镕😀"),
        (codecs.BOM_UTF8 + "<p>þú".encode(), "text/html; charset=windows-1251", "þú"),
        ("<p>þú".encode("utf-16"), "text/html; charset=utf-8", "þú"),
        ("<meta charset=utf-8><p>да".encode("cp1251"), 'text/html; Charset="cp1251"', "да"),
        ("<meta charset=koi8-r><p>да".encode("koi8-r"), "text/html; charset=none", "да"),
        ("<p>þú".encode(), "text/html", "þú"),
        ("<p>5 €".encode("cp1252"), "", "5 €"),
        ("<p>5 €".encode("cp1252"), "text/html; charset=ISO-8859-1", "5 €"),
        ('<?xml version="1.0" encoding="koi8-r"?><html><p>да'.encode("koi8-r"), "", "да"),
        (b"<meta charset=utf-8><b>\xff</b><p>after", "", "after"),
        (b"<meta charset=shift_jis><b>\x81 </b><p>after", "", "after"),
        (b"<p>before</p><meta", "", "before"),
        (b"<div>" + b"x" * 5000 + b"<meta charset=koi8-r><p>\xc4\xc1", "", "да"),
        (b"""<META HTTP-EQUIV=Content-Type CONTENT="a;CHARSET='koi8-r'"><p>\xc4\xc1""", "", "да"),
    ],
)
def test_a_page_is_decoded_as_a_browser_would(body, content_type, text):
    assert value(page(body, content_type=content_type), "p") == text


@pytest.mark.parametrize("label", ["latin-1", "ISO-8859-1", "cp1252"])
def test_the_configs_encoding_beats_what_the_page_says(label):
    body = page(b"<meta charset=utf-8><p>caf\xe9", content_type="text/html; charset=utf-8")
    assert item(body, {"p": {"selector": "p"}}, request={"encoding": label}).values["p"] == "café"


def test_a_rendered_page_is_utf8_whatever_anyone_says():
    body = page("<meta charset=gbk><p>café", is_rendered=True)
    assert item(body, {"p": {"selector": "p"}}, request={"encoding": "gbk"}).values["p"] == "café"


def test_a_meta_tag_inside_json_is_only_text():
    assert decode('["<meta charset=gbk>é"]'.encode())[0] == '["<meta charset=gbk>é"]'


def test_every_encoding_of_the_corpus_is_found_and_none_is_invented():
    cases = corpus("encodings.jsonl")
    found = [declared_encoding(base64.b64decode(case["body_base64"])) for case in cases]
    for case, codec in zip(cases, found, strict=True):
        # w3lib accepts a space after `Content-Type`, which the standard does not.
        if b'"Content-Type "' not in base64.b64decode(case["body_base64"]):
            declared = None if case["is_fallback"] else case["expected_encoding"]
            assert codec == (declared and encoding_named(declared))
    assert sum(not case["is_fallback"] for case in cases) == 50
