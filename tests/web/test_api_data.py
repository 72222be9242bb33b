from jsonschema import Draft202012Validator

from tests.web.clients import DESCRIPTION, described_path


def test_the_description_has_exactly_the_routes(app, api):
    served = api("GET /openapi.json")
    described = {(path, method) for path, methods in served["paths"].items() for method in methods}
    assert described == {
        (described_path(rule), method.lower())
        for rule in app.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
        if rule.rule.startswith("/api")
    }
    assert served == DESCRIPTION
    for schema in served["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)


def test_with_no_database_the_lists_are_empty_and_none_is_made(api, home):
    for path in ("/records", "/changes", "/runs", "/urls"):
        assert api(f"GET {path}") == {"items": [], "next": None}
    assert [each["state"] for each in api.every("/health")] == ["never_run"]
    assert not (home.path / "data/bylgja.db").exists()


def test_records_changes_and_runs_are_filtered_and_paged(api, shop):
    first = shop.crawl()
    shop.items[2]["price"] = 99
    second = shop.crawl()

    assert api.every("/records?limit=1&sort=-price&where=price>11&fields=title,price") == [
        {"title": "Lamp 2", "price": 99},
        {"title": "Lamp 3", "price": 13},
    ]
    [found] = api.every("/records?q=lamp+2&source=shop")
    assert found["sku"] == "S2"

    events = api.every("/changes?limit=3")
    assert [each["kind"] for each in events] == ["added", "added", "added", "changed"]
    assert api.every(f"/changes?after={events[2]['id']}") == events[3:]
    assert len(api("GET /changes", query_string={"key": found["_key"]})["items"]) == 2

    assert [run["run_id"] for run in api.every("/runs?limit=1")] == [second.run_id, first.run_id]
    assert api.every("/runs?status=failed") == []
    assert api(f"GET /runs/{first.run_id[:8]}")["records_added"] == 3
    assert [each["state"] for each in api.every("/health?source=shop")] == ["ok"]


def test_urls_are_added_tagged_listed_and_removed(api):
    one, two = "https://a.example/1", "https://b.example/2"
    added = api("POST /urls", {"urls": [one, "b.example/2", "javascript:x()"], "tags": ["new"]})
    assert (added["added"], added["rejected"][0]["value"]) == (2, "javascript:x()")
    assert "not a web address" in api.refusal("POST /urls", {"urls": ["javascript:x()"]})
    api("POST /urls/tag", {"urls": [one], "tags": ["sale"]})
    api("POST /urls/untag", {"urls": [one], "tags": ["new"]})
    assert [each["tags"][0] for each in api.every("/urls?limit=1")] == ["sale", "new"]
    assert [each["url"] for each in api.every("/urls?tag=sale")] == [one]
    assert "Name the URLs" in api.refusal("DELETE /urls")
    assert api("DELETE /urls", query_string={"url": one}) == {"count": 1}
    assert [each["url"] for each in api.every("/urls")] == [two]


def test_a_bad_address_gets_its_cause(api, shop):
    shop.crawl()
    faults = [
        ("GET /runs?limit=0", 400, "from 1 to 1,000"),
        ("GET /runs?limit=ten", 400, "'ten'"),
        ("GET /runs?limit=1&limit=2", 400, "2 times"),
        ("GET /records?offset=-1", 400, "'offset'"),
        (f"GET /changes?after={'9' * 5000}", 400, "'after'"),
        ("GET /runs?status=good", 400, "success"),
        ("GET /runs?since=yesterday", 400, "7d"),
        ("GET /runs?sorce=shop", 400, "Did you mean 'source'"),
        ("GET /records?where=price", 400, "price<100"),
        ("GET /records?sort=prize", 400, "Did you mean 'price'"),
        ("GET /records?include_removed=maybe", 400, "neither true nor false"),
        ("GET /records?q=a%00", 400, "null character"),
        (f"GET /records?q={'a' * 9000}", 400, "8,000"),
        ("GET /health?source=shpo", 404, "Did you mean 'shop'"),
        ("GET /runs/%00%ff", 404, "No run"),
        ("GET /schedules/%00%ff", 404, "no schedule"),
        (f"DELETE /schedules/{'x' * 9000}", 404, "no schedule"),
        ("POST /schedules/--help/trigger", 404, "no schedule"),
        ("GET /schedules/..%2F..%2F.env", 404, "openapi.json"),
        ("GET /api/v2/runs", 404, "openapi.json"),
        ("GET /schedules/prices/trigger", 405, "It takes POST"),
    ]
    for route, status, cause in faults:
        assert cause in api.refusal(route, status=status), route
    assert "UTF-8" in api.refusal("GET /records", environ_overrides={"QUERY_STRING": "q=\xff"})


def test_values_at_the_limits_are_answered(api, shop):
    shop.crawl()
    many_words = "+".join(f"w{number}" for number in range(1400))
    many_conditions = "&".join(f"where=price>{number}" for number in range(100))
    for query in (f"q={many_words}", many_conditions, "offset=1000000000", "since=9999-12-31"):
        assert api.every(f"/records?{query}") == []
    assert api.every("/runs?offset=1000000000&since=0001-01-01") == []
    assert api.every(f"/changes?after={2**63 - 1}") == []


def test_a_bad_body_gets_its_cause(api):
    faults = [
        (b"", "empty"),
        (b"{'isEnabled': false}", "line 1, column 2"),
        (b'{"a": "\xff"}', "UTF-8"),
        (b"[]", "one JSON object"),
        (b"[" * 200_000, "nested deeper"),
        (b'{"a":' * 11 + b"1" + b"}" * 11, "nested deeper"),
        (b'{"every": NaN}', "nan"),
        (b'{"every": 1e999}', "inf"),
        (b'{"every": ' + b"9" * 5000 + b"}", "thousands of digits"),
        (b'{"name": "\\ud800"}', "surrogate"),
        (b"{" + b",".join(b'"k%d":1' % number for number in range(101)) + b"}", "more keys"),
    ]
    for route in ("POST /schedules", "PATCH /schedules/prices/toggle", "POST /urls"):
        for data, cause in faults:
            assert cause in api.refusal(route, data=data)
        assert "1,000,000 bytes" in api.refusal(route, data=b" " * 1_000_001, status=413)


def test_a_body_with_a_byte_order_mark_or_in_utf_16_is_read(api):
    for encoding in ("utf-8-sig", "utf-16"):
        data = '{"isEnabled": false}'.encode(encoding)
        assert api("PATCH /schedules/prices/toggle", data=data)["isEnabled"] is False


def test_a_damaged_database_is_named(api, dashboard, home):
    home.workspace.data_dir.mkdir(exist_ok=True)
    (home.path / "data/bylgja.db").write_bytes(b"not a database" * 100)
    assert "bylgja.db" in api.refusal("GET /records", status=503)
    assert "bylgja.db" in dashboard.open("/", status=503).text_content()


def test_records_are_served_as_they_stood_and_runs_with_their_suspects(api, shop, home):
    shop.crawl()
    shop.items[1]["price"] = 12.5
    home.cli("undo", shop.crawl().run_id)
    [undo, second, _] = api.every("/runs")
    assert undo["mode"] == "undo"
    assert api.every(f"/records?as_of={second['finished_at']}&sort=price&fields=price&limit=2") == [
        {"price": price} for price in (12, 12.5, 13)
    ]
    assert "as_of" in api.refusal("GET /records?as_of=soon")
    shop.configure(fields={"price": {"selector": ".price", "type": "number", "max": 12.5}})
    [suspect] = api(f"GET /runs/{shop.crawl().run_id}")["suspects"]
    assert (suspect["field"], suspect["kind"], suspect["examples"][0]["read"]) == (
        "price",
        "max",
        13,
    )
