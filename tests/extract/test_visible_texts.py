from hypothesis import given
from hypothesis import strategies as st

from bylgja.extract.html.tree import HtmlTree
from bylgja.extract.html.visible import visible_text, visible_texts

PIECES = "<div> </div> <b> </b> <br> <pre> </pre> <script> </script> <i\thidden> </i> <!--c--> a b"


@given(st.lists(st.sampled_from([*PIECES.split(" "), " ", "\n", "\xad"]), max_size=25))
def test_the_texts_of_all_elements_are_those_of_each(pieces):
    elements = list(HtmlTree("".join(pieces).encode()).lxml.root.iter("*"))
    for chosen in (elements, elements[::2], list(elements[-1].iter("*"))):
        assert visible_texts(chosen) == {each: visible_text(each) for each in chosen}
