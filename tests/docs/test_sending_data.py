"""Sends the practice shop's changes with the manual's config, to the manual's receiver."""

import base64
import json
import re
import shlex

from tests.support.home import ROOT
from tests.support.ports import furnish
from tests.support.shop import crawl_practice


def block(kind):
    page = (ROOT / "docs/sending-data.md").read_text(encoding="utf-8")
    return re.search(rf"```{kind}\n(.*?)```", page, re.DOTALL)[1]


def test_the_manual_s_receiver_gets_the_records_that_its_config_asks_for(home, site, monkeypatch):
    furnish(home)
    file = home.path / "configs/shop.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | json.loads(f"{{{block('json')}}}")))
    monkeypatch.setenv("CRM_SECRET", f"whsec_{base64.b64encode(bytes(range(32))).decode()}")
    monkeypatch.setenv("CRM_URL", site.url("/hook"))
    receiver, copy = {}, {}
    exec(block("python"), receiver)
    site["/hook"] = lambda visit: receiver["receive"](visit.body, dict(visit.headers), copy) or ""

    crawl_practice(home, "shop")
    for line in block("sh deliver").splitlines():
        home.cli(*shlex.split(line, comments=True)[1:])

    cheap = home.records("--source", "shop", "--where", "price<100")
    assert cheap
    assert {key: record["price"] for (_, key), record in copy.items()} == {
        record["_key"]: record["price"] for record in cheap
    }
