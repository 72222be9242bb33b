from urllib.parse import parse_qsl

import pytest

from bylgja.extract.reader import HtmlReader
from tests.extract.pages import SITE, URL, page

LOGIN = {"user": "ann", "pass": "sé&cret"}
INPUTS = "<input name=user value=old><input type=password name=pass>"


def test_a_selector_matches_or_does_not():
    found = [HtmlReader().matches(page("<p class=a>"), css) for css in ("p.a", "p.b")]
    assert found == [True, False]


def test_the_login_form_is_sent_as_a_browser_would_send_it():
    markup = f"""<form action=/search><input name=user></form>
    <form action=/join>{INPUTS}<input type=password name=again></form>
    <form id=f action="../in#top" method=POST><input type=hidden name=token value="a b">{INPUTS}
    <input type=checkbox name=stay checked><input type=checkbox name=news>
    <input name=off disabled><select name=lang><option>en<option selected value=is>x</select>
    <button name=go value=1></button><button name=cancel></button></form>
    <input type=hidden form=f name=outside value=2>"""
    request = HtmlReader().login_request(page(markup, is_public=True), LOGIN)
    assert (request.url, request.method, request.from_public) == (f"{SITE}/in", "POST", True)
    presets = {"token": "a b", "stay": "on", "lang": "is", "go": "1", "outside": "2"}
    assert parse_qsl(request.body, keep_blank_values=True) == list((presets | LOGIN).items())


def test_a_form_with_no_action_or_method_is_posted_to_its_own_page():
    request = HtmlReader().login_request(page(f"<form>{INPUTS}</form>"), LOGIN | {"more": "1"})
    assert (request.url, request.method) == (URL, "POST")


@pytest.mark.parametrize(
    "markup", ["", "<form><input name=user></form>", f"<form action='javascript:go()'>{INPUTS}"]
)
def test_the_password_goes_to_no_form_that_does_not_ask_for_it(markup):
    assert HtmlReader().login_request(page(markup), LOGIN) is None


def test_a_form_that_opens_between_the_rows_of_a_table_owns_their_inputs():
    markup = f"<table><form action=/in><input type=hidden name=t value=1><tr><td>{INPUTS}</table>"
    request = HtmlReader().login_request(page(markup), LOGIN)
    assert (request.url, dict(parse_qsl(request.body))) == (f"{SITE}/in", {"t": "1"} | LOGIN)
