import ada_url
from hypothesis import given, settings
from hypothesis import strategies as st

from bylgja.model.urls import resolve

STARTS = ["", "/", "//", "http://", "HTTP://a.b/", "https://A.b:443/", "http://0x7f.1:81/", "x:/"]
PIECES = [*"//..?#%:@\\'^|[ \té", "a", "..", "%2e", "%2E", "%41", "a=1&b", ";", "http://c/"]
BASES = [None, "http://u:p@a.b:8080/x/y?q#f", "https://a.b", "file:///c:/x", "data:,x"]


@settings(max_examples=500)
@given(st.sampled_from(STARTS), st.lists(st.sampled_from(PIECES), max_size=6))
def test_the_short_way_for_plain_links_agrees_with_the_standard(start, pieces):
    href = start + "".join(pieces)
    for base in BASES:
        try:
            right = ada_url.join_url(base, href) if base else ada_url.normalize_url(href)
        except ValueError:
            right = None
        assert resolve(href, base) == right
