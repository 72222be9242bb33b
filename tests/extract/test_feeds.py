import gzip
import tracemalloc

import pytest

from bylgja.extract.xmltree import parse_xml
from bylgja.model.extraction import Unreadable
from tests.extract.pages import SITE, URL, extractor, links, listed, page

SITEMAP = [{"sitemap": URL}]
FEED = [{"feed": URL}]


def sitemap(*places, more=""):
    entries = "".join(f"<url>{more}<loc>{place}</loc></url>" for place in places)
    return (
        '<?xml version="1.0" encoding="UTF-8"?>'
        f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</urlset>'
    )


PLAIN = sitemap(f"{SITE}/a", f"{SITE}/b")
PACKED = gzip.compress(PLAIN.encode())


@pytest.mark.parametrize(
    "body",
    [
        PLAIN,
        PACKED,
        gzip.compress(PACKED),
        gzip.compress(PLAIN[:99].encode()) + gzip.compress(PLAIN[99:].encode()),
        "\n\n" + PLAIN,
        "\ufeff" + PLAIN,
        PLAIN.encode("utf-16"),
        "Warning: a notice\n" + PLAIN + "Served in 3 ms",
        PLAIN.replace("<", "<s:").replace("<s:/", "</s:").replace("<s:?", "<?"),
        sitemap(
            f"{SITE}/a", f"{SITE}/b", more="<image:image><image:loc>/i</image:loc></image:image>"
        ),
        f"{SITE}/a\r\n{SITE}/b\r\n",
    ],
    ids=range(11),
)
def test_a_sitemap_gives_the_same_urls_however_it_is_served(body):
    assert links(listed(body, sources=SITEMAP)) == ["/a", "/b"]


def test_a_location_is_exact_whatever_pads_or_breaks_it():
    places = [f"\n {SITE}/?a&amp;b\n", f"<![CDATA[{SITE}/?c&amp;d]]>", "/?e=1&copy=2", "/?f&amp;g"]
    found = listed(sitemap(*places, more="<x>&eacute;\x0b</x>"), sources=SITEMAP)
    assert links(found) == ["/?a&b", "/?c&amp;d", "/?e=1&copy=2", "/?f&g"]


def test_match_filters_pages_and_not_the_sitemaps_of_an_index():
    reader = extractor(sources=[{"sitemap": URL, "match": "/b$"}])
    index = page("<sitemapindex><sitemap><loc>/s.xml</loc></sitemap></sitemapindex>")
    (branch,) = reader.read_listing(reader.first_steps()[0], index).branches
    assert (branch.request.url, branch.request.purpose) == (f"{SITE}/s.xml", "sitemap")
    assert links(reader.read_listing(branch, page(PLAIN))) == ["/b"]


def test_an_index_that_lists_itself_ends_in_one_error():
    reader = extractor(sources=SITEMAP)
    index = page(f"<sitemapindex><sitemap><loc>{URL}</loc></sitemap></sitemapindex>")
    step = reader.first_steps()[0]
    for _ in range(5):
        (step,) = reader.read_listing(step, index).branches
    assert "nested more than 5 deep" in reader.read_listing(step, index).message


def test_lastmod_is_the_signal():
    def signal(day):
        body = sitemap("/a", more=f"<lastmod>2027-01-0{day}</lastmod>")
        return listed(body, sources=SITEMAP).entries[0].signal

    assert signal(1) == signal(1) != signal(2)


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (f'<!DOCTYPE u [<!ENTITY e0 "ha">{LAUGHS}]><urlset>&e12;</urlset>', "entities"),
        ('<!DOCTYPE u [<!ENTITY e SYSTEM "other.xml">]><urlset>&e;</urlset>', "entities"),
        (gzip.compress(gzip.compress(bytes(10_000_000)) * 500), "max_bytes"),
        (PACKED[:-20], "cut short"),
        (PLAIN[:-30], "cut short"),
        ("<!doctype html><html><h1>Blocked</h1></html>", "HTML page"),
        ("<Error><Code>AccessDenied</Code></Error>", "<Error>"),
        ("", "not XML"),
    ],
    ids=range(8),
)
def test_a_bomb_or_a_broken_file_costs_one_error_and_little_memory(body, cause):
    tracemalloc.start()
    found = listed(body, sources=SITEMAP)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert isinstance(found, Unreadable)
    assert cause in found.message
    assert peak_bytes < 100_000_000


RSS = f"""<rss xmlns:dc="urn:dc" xmlns:media="urn:media"><channel><link>{SITE}</link>
<item><media:title>Photo</media:title><title>One</title><link> {SITE}/1 </link>
<pubDate>Thu, 04 Mar 2027 10:00:00 GMT</pubDate><dc:creator>Ann</dc:creator>
<description>&lt;p&gt;red&lt;/p&gt;&lt;p&gt;hat&lt;/p&gt;</description></item>
<item><title>Two</title><guid>{SITE}/2</guid></item>
<item><title>Three</title><guid isPermaLink="false">{SITE}/3</guid></item></channel></rss>"""


@pytest.mark.parametrize(
    "body",
    [
        RSS,
        """<feed xmlns="http://www.w3.org/2005/Atom"><link href="/"/>
        <entry><title>One</title><link rel="edit" href="/e"/><link href="/1"/></entry>
        <entry xml:base="/"><title>Two</title><link rel="alternate" href="2"/></entry></feed>""",
        """<rdf:RDF xmlns:rdf="urn:rdf" xmlns="http://purl.org/rss/1.0/"><channel/>
        <item><title>One</title><link>/1</link></item>
        <item><title>Two</title><link>/2</link></item></rdf:RDF>""",
    ],
    ids=["rss", "atom", "rdf"],
)
def test_a_feed_lists_its_items_pages(body):
    found = listed(body, sources=FEED)
    assert links(found) == ["/1", "/2"]
    assert [(e.text, e.is_whole) for e in found.entries] == [("One", False), ("Two", False)]


def test_fields_are_read_inside_a_feed_item_by_plain_tag_name():
    fields = {
        "title": {"selector": "title"},
        "at": {"selector": "pubDate", "type": "datetime"},
        "by": {"xpath": "creator"},
        "text": {"selector": "description"},
    }
    entries = listed(RSS, sources=FEED, listing={"follow_links": False}, fields=fields).entries
    assert list(entries[0].values.values()) == ["One", "2027-03-04T10:00:00Z", "Ann", "red hat"]
    assert [(e.is_whole, bool(e.link)) for e in entries] == [(True, True)] * 2 + [(True, False)]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("a&#11;b", "a b"),
        ("a\x0bb", "a b"),
        ("a&#x0C;&#0;&#x1b;&#xFFFF;&#233;", "a é"),
        ("a&#xD83D;&#xDE00;&#55357;", "a😀\ufffd"),
        (f"a&#1114112;&#{'9' * 5000};&#X41;", "a\ufffd\ufffdA"),
        ("&#1;&#38;&#60; &#; &#x;", "&< &#; &#x;"),
        ("&#1;<![CDATA[&#11;]]>", "&#11;"),
    ],
    ids=range(7),
)
def test_a_character_that_xml_forbids_costs_no_item(written, read):
    items = "".join(f"<item><title>{each}</title></item>" for each in ("one", written, "three"))
    root = parse_xml(f'<rss><channel note="&#11;">{items}</channel></rss>')
    assert [each.text for each in root.iter("title")] == ["one", read, "three"]
