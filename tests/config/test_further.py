import pytest

from bylgja.authoring.validate import validate

BASE = {"sources": [{"url": "http://127.0.0.1/a"}]}
SKU = {"sku": {"selector": ".sku"}}
LEFT = {"left": {"page": "p", "path": "left"}}


def page(**keys):
    return {"pages": {"p": keys}, "fields": SKU | LEFT}


def field(**keys):
    return {"fields": SKU | {"x": keys}}


def problems(home, keys):
    [verdict] = validate(home.workspace, [home.config("a", BASE | {"fields": SKU} | keys)])
    return [f"{each.where}: {each.message}" for each in verdict.errors]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (page(url="/s/{left}"), "pages: These need each other in a circle: "),
        (page(url="/s/{skus}"), "pages.p.url: {skus} is never filled in"),
        (page(url="/s", json={"id": "{skus}"}), "Did you mean 'sku'?"),
        (page(url="https://{sku}.example/"), "pages.p.url: a field cannot choose the host"),
        (page(url="ftp://a.example/"), "pages.p.url: is not a valid URL"),
        (page(), "pages.p: needs exactly one of"),
        (page(url="/s", link_path="a"), "pages.p: needs exactly one of"),
        (page(link_selector="a["), "pages.p.link_selector: "),
        (page(url="/s", method="GET", form={"a": 1}), "pages.p.method: a GET has no body"),
        (page(url="/s", pagination={"max_pages": 3}), "pages.p.pagination: has no {n}"),
        (page(url="/s", pagination={"next_path": "a["}), "pages.p.pagination.next_path: "),
        ({"pages": {"p": {"url": "/s"}}}, "pages.p: no field is read from it"),
        (field(page="p", path="a"), "fields.x.page: there is no page 'p'"),
        (field(selector="a", fields=LEFT), "fields.x.fields.left.page: works only on"),
        (field(selector="a", download=True), "fields.x.download: needs a URL"),
        ({"filter": "skus == 1"}, "filter: No field named 'skus' can be read here. Did you mean"),
        ({"filter": "sku = 1"}, "is not one Python expression"),
        ({"transform": "hook.py"}, "transform: 'hook.py' is not a file and a function"),
        ({"transform": "none.py:clean"}, "is not a file"),
        ({"transform": "../outside.py:clean"}, "is outside the workspace"),
    ],
)
def test_a_wrong_key_is_refused_once_with_advice(home, keys, words):
    [problem] = problems(home, keys)
    assert words in problem


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("def clean(record, page:", "hook.py, line 1: "),
        ("def cleans(record, page): ...", "Did you mean 'cleans'?"),
        ("def clean(record): ...", "it must take two arguments"),
    ],
)
def test_the_transform_s_file_is_checked(home, code, words):
    (home.path / "hook.py").write_text(code)
    [problem] = problems(home, {"transform": "hook.py:clean"})
    assert words in problem


def test_validate_does_not_run_the_file_and_follows_no_link_out(home, tmp_path_factory):
    code = "\ufeffraise SystemExit\r\ndef clean(record, page):\r\n    return record\r\n"
    (home.path / "hook.py").write_bytes(code.encode())
    assert problems(home, {"transform": "hook.py:clean"}) == []
    outside = tmp_path_factory.mktemp("outside") / "hook.py"
    outside.write_bytes(code.encode())
    (home.path / "link.py").symlink_to(outside)
    assert "is outside the workspace" in problems(home, {"transform": "link.py:clean"})[0]


def test_braces_in_a_body_may_be_plain_text(home):
    assert problems(home, page(url="/q", json={"query": "{stock {amount}}", "id": "{sku}"})) == []
