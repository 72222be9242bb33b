from urllib.parse import parse_qsl

import pytest

from bylgja.extract.document import parse_document
from bylgja.extract.submitting import request_on_click
from bylgja.model.fetching import Page

STATE = '<input type="hidden" name="__VIEWSTATE" value="a+b=">'


def click(markup):
    document = parse_document(Page("https://a.example/list?x=1", markup.encode(), "text/html"))
    return request_on_click(document.html.root.css_first(".next"), document)


def options(action, submits):
    values = f"&quot;pager&quot;, &quot;2&quot;, true, &quot;&quot;, &quot;{action}&quot;"
    return f"WebForm_DoPostBackWithOptions(new WebForm_PostBackOptions({values}, false, {submits}))"


@pytest.mark.parametrize(
    "control",
    [
        """<a class="next" href="javascript:__doPostBack('pager','2')">""",
        """<a class="next" href="javascript:__doPostBack(%27pager%27,%20%272%27)">""",
        """<a href="#" onclick='__doPostBack("pager", "2"); return false'><img class="next">""",
        r"""<li class=next><a href="javascript:setTimeout('__doPostBack(\'pager\',\'2\')', 0)">""",
        """<input class="next" type="button" name="b" onclick="__doPostBack('pager','2')">""",
        """<a class=next href='javascript:WebForm_DoPostback("pager","2",null,0,0,0,true,"")'>""",
        f'<a class="next" href="javascript:{options("", "true")}">',
    ],
)
def test_a_postback_sends_its_target_and_no_button(control):
    request = click(f'<form method="post">{STATE}<input type="submit" name="go">{control}</form>')
    assert (request.method, request.url) == ("POST", "https://a.example/list?x=1")
    sent = {"__VIEWSTATE": "a+b=", "__EVENTTARGET": "pager", "__EVENTARGUMENT": "2"}
    assert parse_qsl(request.body, True) == list(sent.items())


@pytest.mark.parametrize(
    ("control", "url", "sent"),
    [
        ('<input class="next" type="submit" name="n" value="On">', "/go", "n=On"),
        ('<input class="next" type="image" name="n">', "/go", "n.x=1&n.y=1"),
        ('<button name="n" value="2" formaction="/b"><i class="next"></i></button>', "/b", "n=2"),
        (f'<input class="next" type=submit name=n onclick="{options("/c", "false")}">', "/c", "n="),
    ],
)
def test_a_button_sends_itself_and_what_is_chosen(control, url, sent):
    request = click(f"""<form method="POST" action="/go"><input type="submit" name="back">
        <select name="s" multiple><option selected>1<option>2<option selected>3</select>
        <input type="checkbox" name="off"><fieldset disabled><input name="no"></fieldset>
        {control}</form>""")
    assert (request.url, request.body) == (f"https://a.example{url}", f"s=1&s=3&{sent}")


def test_a_form_without_a_method_is_sent_by_get():
    request = click('<form id="f"><input name="p" value="2"></form><button class="next" form="f">')
    assert (request.method, request.url) == ("GET", "https://a.example/list?p=2")


@pytest.mark.parametrize(
    "markup",
    [
        '<button class="next">',
        '<form><button class="next" type="button">',
        '<form><button class="next" disabled>',
        '<form><input class="next" type="submit" onclick="return false;">',
        '<form action="javascript:go()"><button class="next">',
    ],
)
def test_other_controls_send_nothing(markup):
    assert click(markup) is None
