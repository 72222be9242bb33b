import sys

import lxml.html
import pytest

from benchmarks.catalogue import CONFIG, Catalogue, WrongRecords
from benchmarks.meter import measure
from benchmarks.nginx import Server, Traffic
from benchmarks.report import Target, verdicts

ADDRESS = "http://127.0.0.1:1"
FIELDS = CONFIG["fields"]


@pytest.fixture
def shop(tmp_path):
    catalogue = Catalogue(52)
    catalogue.write(tmp_path)
    return catalogue


def scrape(folder):
    """Follows the config with plain lxml."""
    records, listings = [], ["0.html"]
    for name in listings:
        listing = lxml.html.parse(folder / "list" / name).getroot()
        onward = listing.cssselect(CONFIG["sources"][0]["pagination"]["next_selector"])
        listings += [link.get("href") for link in onward]
        for link in listing.cssselect(CONFIG["listing"]["link_selector"]):
            page = lxml.html.parse(folder / link.get("href")[1:]).getroot()
            records.append(record := {"_url": ADDRESS + link.get("href")})
            for key, field in FIELDS.items():
                found = page.cssselect(field["selector"])[0]
                record[key] = found.get(field["attr"]) if "attr" in field else found.text
    return records


def test_the_shop_has_the_documented_weight_and_the_config_reads_it_right(shop, tmp_path):
    shop.check(scrape(tmp_path), ADDRESS, FIELDS)

    page = (tmp_path / "item/51.html").read_bytes()
    assert len(page) == pytest.approx(57_000, rel=0.02)
    assert len(list(lxml.html.fromstring(page).iter())) == pytest.approx(900, rel=0.02)
    assert page.index(b'class="height"') == pytest.approx(len(page) / 3, rel=0.05)


def test_a_missing_doubled_strange_or_wrong_record_fails_the_check(shop, tmp_path):
    first, *rest = scrape(tmp_path)
    faults = {
        "1 record.s. missing": rest,
        "has two records": [first, first, *rest],
        "/other is no item": [first, *rest, {**first, "_url": "/other"}],
        "height is None": [{**first, "height": None}, *rest],
    }
    for complaint, records in faults.items():
        with pytest.raises(WrongRecords, match=complaint):
            shop.check(records, ADDRESS, FIELDS)


def test_records_from_before_a_change_of_price_fail_the_check(shop, tmp_path):
    stale = scrape(tmp_path)
    shop.reprice(tmp_path, 2)

    shop.check(scrape(tmp_path), ADDRESS, FIELDS)
    with pytest.raises(WrongRecords, match="price is"):
        shop.check(stale, ADDRESS, FIELDS)


def test_the_cpu_time_of_a_process_that_outlives_its_parent_counts(tmp_path):
    orphan = "import os, time\nif not os.fork():\n  while time.process_time() < 0.2: pass"

    assert measure([sys.executable, "-S", "-c", orphan], tmp_path).cpu_seconds >= 0.19


def test_a_command_that_fails_ends_the_benchmark(tmp_path):
    with pytest.raises(SystemExit, match="false exited with 1"):
        measure(["false"], tmp_path)


def test_the_log_tells_how_many_requests_were_in_flight_and_is_read_once(tmp_path):
    server = Server(ADDRESS, tmp_path / "log")
    server.log.write_text("200 900 5.100 0.100\n304 100 5.150 0.100\n200 900 5.200 0.100\n")

    assert server.take_traffic() == Traffic(3, not_modified=1, sent_bytes=1900, most_at_once=2)
    assert server.take_traffic().requests == 0


def test_a_missed_target_is_called_missed():
    rows = verdicts([Target("a", 3.9, "at least", 4), Target("b", 149, "under", 150, " MB")])

    assert rows.splitlines()[2:] == [
        "| a | at least 4 | 3.9 | MISSED |",
        "| b | under 150 MB | 149 MB | met |",
    ]
