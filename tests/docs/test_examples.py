"""Crawls the practice site with each complete config in the manual."""

import json
import re
from contextlib import closing
from datetime import datetime, timedelta
from importlib.util import find_spec

import pytest

from bylgja.authoring.validate import validate
from bylgja.model.runs import RunRequest
from bylgja.practice.serving import SERVICES
from bylgja.runner.crawl import crawl
from tests.support.home import ROOT
from tests.support.needs import need, need_program
from tests.support.ports import furnish
from tests.support.shop import crawl_practice
from tests.support.socks import SocksProxy

# A config, and after it the sentence and the record that say what it gives.
EXAMPLE = re.compile(
    r"^#+ (?P<title>[^\n]+)\n(?:(?!^#).)*?"
    r"```json\n(?P<config>\{\n(?:(?!```).)*?\"sources\".*?)```\s*"
    r"(?:It gives (?P<count>\d+) records?[^`]*`(?P<record>\{.*?\})`)?",
    re.DOTALL | re.MULTILINE,
)
EXAMPLES = {
    match["title"]: match
    for page in ("getting-started", "configs", "recipes")
    for match in EXAMPLE.finditer((ROOT / f"docs/{page}.md").read_text(encoding="utf-8"))
}


def crawled(home, config):
    [verdict] = validate(home.workspace, [home.config("example", config)])
    assert not verdict.problems
    if "render_mode" in config:  # the browser's life is tied to a run's own process
        [run] = crawl(home.workspace, [RunRequest("example")], services=SERVICES)
    else:
        run = crawl_practice(home, "example")
    assert (run.status, run.complete, run.errors) == ("success", True, ())
    return [
        {name: value for name, value in record.items() if not name.startswith("_")}
        for record in home.records("--source", "example")
    ]


def read(text, port):
    config = json.loads(text.replace(":8471", f":{port}"))
    if config.get("render_mode", "static") != "static":
        need(find_spec("playwright"), "the browser extra")
        need_program("chromium")
    return config


def test_every_recipe_is_among_the_examples():
    titles = re.findall(r"^## (.+)", (ROOT / "docs/recipes.md").read_text(encoding="utf-8"), re.M)
    assert titles
    assert set(titles) <= EXAMPLES.keys()


@pytest.mark.parametrize("title", EXAMPLES)
def test_an_example_gives_what_the_manual_says(home, title):
    example = EXAMPLES[title]
    config = read(example["config"], port := furnish(home))
    if code := re.search(r"Save it as `(.+?)`:\s*```python\n(.*?)```", example[0], re.DOTALL):
        (home.path / code[1]).parent.mkdir()
        (home.path / code[1]).write_text(code[2], encoding="utf-8")
    home.env["TRADE_PASSWORD"] = "open-sesame"
    with closing(SocksProxy(port)) as proxy:
        home.env["SHOP_PROXY"] = f"socks5h://{proxy.address}"
        records = crawled(home, config)
    assert bool(proxy.targets) == ("SHOP_PROXY" in example["config"])
    assert len(records) == int(example["count"])
    two_days_ago = datetime.now().astimezone().date() - timedelta(days=2)
    record = example["record"].replace("<the date two days ago>", str(two_days_ago))
    assert json.loads(record.replace(":8471", f":{port}")) in records


def test_the_shop_s_config_gives_the_same_records_on_its_script_built_twin(home):
    port = furnish(home)
    shop = json.loads((ROOT / "configs/shop.json").read_text())
    twin = json.dumps({**shop, "render_mode": "auto"}).replace("/shop/?page={n}", "/app/")
    from_twin = crawled(home, read(twin, port))
    home.crawl("shop", "-n", 12)
    from_shop = home.records("--source", "shop", "--fields", ",".join(from_twin[0]))
    assert len(from_twin) == 12
    assert {each["sku"]: each for each in from_twin} == {
        each["sku"]: {name: each[name] for name in from_twin[0]} for each in from_shop
    }
