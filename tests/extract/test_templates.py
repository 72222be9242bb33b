import json
import random
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from bylgja.extract.templates import RequestTemplate, TemplateError


def test_only_known_names_are_replaced_and_values_are_not_searched_again():
    template = RequestTemplate("https://a.example/", "post", {"q": "{ items {id} } {a}{b}"})
    request = template.request({"a": "{b}", "b": 1})
    assert json.loads(request.body) == {"q": "{ items {id} } {b}1"}
    assert (request.method, request.content_type) == ("POST", "application/json")
    assert template.names == ("id", "a", "b")


def test_a_lone_placeholder_keeps_its_type_in_json():
    template = RequestTemplate("https://a.example/", "POST", {"a": ["{a}"], "b": "{b}"})
    assert json.loads(template.request({"a": 5, "b": None}).body) == {"a": [5], "b": None}


def test_any_text_arrives_as_it_was_in_the_path_the_query_and_a_form():
    template = RequestTemplate("/p/x{v}?q={v}", "POST", form={"f": "{v}"})
    chance = random.Random(1)
    for _ in range(200):
        value = "".join(chance.choices("a/\\?#&=%+ .:@{}\r\n\té東", k=chance.randint(1, 8)))
        request = template.request({"v": value}, "https://a.example/list")
        parts = urlsplit(request.url)
        assert (parts.netloc, unquote(parts.path)) == ("a.example", f"/p/x{value}")
        assert parse_qsl(parts.query) == [("q", value)]
        assert parse_qsl(request.body) == [("f", value)]


@pytest.mark.parametrize(
    ("url", "value"),
    [("https://{v}/x", "b.example"), ("/{v}/b.example", ""), ("/api/{v}/stock", "..")],
)
def test_a_value_from_a_site_cannot_choose_the_host_or_leave_the_path(url, value):
    with pytest.raises(TemplateError, match="would change the URL's host or leave its path"):
        RequestTemplate(url).request({"v": value}, "https://a.example/")


def test_a_value_from_the_config_may_choose_the_host():
    request = RequestTemplate("https://{city}.a.example/").request({"city": "ulm"}, None, ["city"])
    assert request.url == "https://ulm.a.example/"
