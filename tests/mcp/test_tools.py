"""The SDK's client and the server in one process."""

import json
import sys

import anyio
import pytest
from mcp import Client

from bylgja.mcp.results import MOST_CHARACTERS
from bylgja.mcp.server import ToolServer
from tests.support.shop import Shop


def with_client(home, use):
    async def run():
        async with Client(ToolServer(home.path)) as client:
            return await use(client)

    return anyio.run(run)


def call(home, name, **arguments):
    """The result, or the text of the error."""
    result = with_client(home, lambda client: client.call_tool(name, arguments))
    return result.content[0].text if result.is_error else result.structured_content


@pytest.fixture
def shop(site, home):
    shop = Shop(site, home)
    shop.crawl()
    return shop


def test_without_leave_to_crawl_every_tool_only_reads_and_explains_its_arguments(home):
    tools = with_client(home, lambda client: client.list_tools()).tools
    assert tools and not {"crawl", "preview"} & {tool.name for tool in tools}
    for tool in tools:
        assert tool.annotations.read_only_hint and tool.description
        assert all(each["description"] for each in tool.input_schema["properties"].values())


def test_a_search_is_filtered_sorted_and_paged(home, shop):
    asked = {"text": "lamp", "where": ["price<14"], "sort": "-price", "fields": "price", "limit": 2}
    first = call(home, "search", **asked)
    second = call(home, "search", **asked, offset=first["next_offset"])
    assert [each["price"] for each in first["records"] + second["records"]] == [13, 12, 11]
    assert second["next_offset"] is None


def test_long_records_are_cut_in_a_search_and_none_is_lost_between_pages(home, site):
    shop = Shop(site, home, count=40, per_page=40)
    for item in shop.items.values():
        item.update(title="long " * 2000 + "end", sku="s" * 900, colour="c" * 900)
    shop.crawl()
    first = call(home, "search", limit=100)
    second = call(home, "search", limit=100, offset=first["next_offset"])
    assert len(json.dumps(first, ensure_ascii=False)) < MOST_CHARACTERS + 200
    assert len({each["_key"] for each in first["records"] + second["records"]}) == 40
    [cut, *_] = first["records"]
    assert cut["title"].endswith("more characters]")
    whole = call(home, "get_record", source="shop", key=cut["_key"])
    assert whole["record"]["title"].endswith("end")


def test_a_key_that_looks_like_json_finds_its_record_and_history(home, site):
    shop = Shop(site, home, count=2)
    shop.configure(key=["sku", "colour"])
    shop.crawl()
    key = call(home, "search", limit=1)["records"][0]["_key"]
    assert call(home, "get_record", source="shop", key=key)["changes"][0]["kind"] == "added"
    assert len(call(home, "list_changes", key=key)["changes"]) == 1


def test_changes_are_paged_from_the_earliest_that_was_asked_for(home, shop):
    first = call(home, "list_changes", since="1d", limit=6)
    rest = call(home, "list_changes", since="1d", after=first["next_after"])
    assert [each["id"] for each in first["changes"] + rest["changes"]] == list(range(1, 11))
    assert (first["has_more"], rest["has_more"]) == (True, False)
    assert [each["id"] for each in call(home, "list_changes", limit=2)["changes"]] == [9, 10]


def test_sources_are_listed_with_their_fields_even_beside_a_broken_config(home, shop):
    (home.path / "configs/broken.json").write_text("{")
    broken, listed = call(home, "list_sources")["sources"]
    assert (broken["source"], broken["fields"]) == ("broken", [])
    assert listed["fields"] == ["title", "price", "sku", "colour"]
    assert (listed["records"], listed["types"]) == (10, {"price": "number"})


def test_a_mistake_comes_back_with_its_fix(home, shop):
    assert "It has: text," in call(home, "search", query="lamp")
    assert "Did you mean 'price'" in call(home, "search", where="prise<3")
    assert "Did you mean 'shop'" in call(home, "stats", source="shap")
    assert "write 7d" in call(home, "list_runs", since="lately")
    assert "no record with the key" in call(home, "get_record", source="shop", key="x")


@pytest.mark.parametrize(
    ("tool", "arguments", "starts"),
    [
        ("search", {"limit": 101, "offset": "5"}, ["limit: must be at most 100, but is 101."]),
        ("search", {"source": 5}, ["source: must be text or a list, but is 5. (One source"]),
        ("search", {"where": ["a=1", 2]}, ["where[1]: must be text, but is 2."]),
        ("search", {"fields": "[1]"}, ['fields: cannot be "[1]". (Only these fields']),
        ("list_runs", {"status": "faild"}, ["status: must be one of running,"]),
        ("get_record", {"key": None}, ["source: is missing.", "key: is missing."]),
        ("serch", {}, ["This server has no tool 'serch'. Did you mean 'search'?"]),
    ],
)
def test_each_wrong_argument_gets_a_line_with_its_value_and_its_rule(home, tool, arguments, starts):
    lines = call(home, tool, **arguments).splitlines()
    assert [line[: len(start)] for line, start in zip(lines, starts, strict=True)] == starts


def test_a_missing_or_damaged_database_is_named(home):
    assert "no database yet" in call(home, "search")
    assert "no database yet" in call(home, "list_sources")["note"]
    assert not (home.path / "data").exists()
    (home.path / "data").mkdir()
    (home.path / "data/bylgja.db").write_bytes(b"not a database" * 100)
    assert "bylgja db restore" in call(home, "search")


def test_without_the_extra_the_install_command_is_named(home, monkeypatch):
    monkeypatch.delitem(sys.modules, "bylgja.mcp.server")
    monkeypatch.setitem(sys.modules, "mcp.server", None)
    result = home.cli("serve", code=1)
    assert not result.stdout
    assert "[mcp]" in result.stderr


def test_a_search_can_look_at_an_earlier_time(home, shop):
    shop.items[1]["price"] = 12.5
    then = shop.crawl().started_at.isoformat()
    assert call(home, "search", where="price=11")["records"] == []
    assert call(home, "search", where="price=11", as_of=then)["records"][0]["title"] == "Lamp 1"
    assert "as_of: " in call(home, "search", as_of="soon")
